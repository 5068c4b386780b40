//! Rebuilds the crate when a file that it embeds is added, edited or removed.

fn main() {
    println!("cargo::rerun-if-changed=cases");
    println!("cargo::rerun-if-changed=classes");
    println!("cargo::rerun-if-changed=patterns");
}

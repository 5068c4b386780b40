//! Finds out which CPU this is, or which a backend has.

use std::fmt;

use sysinfo::{CpuRefreshKind, RefreshKind, System};

use crate::{Host, Run};

/// Declares each architecture's features once, for detection and for checking baselines.
macro_rules! features {
    ($($arch:tt by $detect:ident: [$($feature:tt)*])*) => {
        /// Every architecture and feature that a host can list.
        pub(crate) const CPU_WORDS: &[&str] = &[$($arch, $($feature,)*)*];

        fn detected() -> Vec<String> {
            let features: &[(&str, bool)] = &[$($(
                #[cfg(target_arch = $arch)]
                ($feature, std::arch::$detect!($feature)),
            )*)*];
            features.iter().filter(|(_, has)| *has).map(|(name, _)| (*name).to_owned()).collect()
        }
    };
}

features! {
    "x86_64" by is_x86_feature_detected: [
        "sse4.2" "avx" "avx2" "fma" "f16c" "avxvnni" "avx512f" "avx512bw" "avx512vnni" "avx512bf16"
        "avx512fp16"
    ]
    "aarch64" by is_aarch64_feature_detected: ["neon" "fp16" "dotprod" "i8mm" "bf16" "sve" "sve2"]
}

/// Linux's names for the features that it does not call as Rust does.
const LINUX_NAMES: [(&str, &str); 8] = [
    ("sse4.2", "sse4_2"),
    ("avxvnni", "avx_vnni"),
    ("avx512vnni", "avx512_vnni"),
    ("avx512bf16", "avx512_bf16"),
    ("avx512fp16", "avx512_fp16"),
    ("neon", "asimd"),
    ("fp16", "asimdhp"),
    ("dotprod", "asimddp"),
];

impl Run {
    /// The machine that a backend ran on.
    pub fn host_of(&self, backend: &str) -> Option<&Host> {
        let record = self.backends.iter().find(|record| record.id == backend);
        record.and_then(|record| record.host.as_ref()).or(self.host.as_ref())
    }
}

impl Host {
    /// Another machine, from what `uname` and Linux's /proc/cpuinfo say there.
    pub fn described(os: &str, arch: &str, cpuinfo: &str) -> Self {
        let values = |key: &'static str| {
            let fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
            fields.filter(move |(name, _)| name.trim() == key).map(|(_, value)| value.trim())
        };
        let flags = values("flags").chain(values("Features")).flat_map(str::split_whitespace);
        let flags: Vec<_> = flags.collect();
        let has = |word: &&&str| {
            let renamed = LINUX_NAMES.iter().find(|(ours, _)| ours == *word);
            flags.contains(word) || renamed.is_some_and(|(_, name)| flags.contains(name))
        };
        // Arm's cores often have only numbers, and a chip may mix several kinds.
        let mut parts: Vec<_> = values("CPU part").collect();
        parts.sort_unstable();
        parts.dedup();
        let numbered = || (!parts.is_empty()).then(|| format!("Arm part {}", parts.join(" and ")));
        let os = os.to_lowercase();
        Self {
            os: if os == "darwin" { "macos".to_owned() } else { os },
            arch: if arch == "arm64" { "aarch64" } else { arch }.to_owned(),
            cpu: values("model name")
                .next()
                .map(str::to_owned)
                .or_else(numbered)
                .unwrap_or_default(),
            features: CPU_WORDS.iter().filter(has).map(|&word| word.to_owned()).collect(),
        }
    }

    pub fn detect() -> Self {
        let system =
            System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
        let cpu = system.as_ref().ok().and_then(|system| system.cpus().first());
        Self {
            os: std::env::consts::OS.to_owned(),
            arch: std::env::consts::ARCH.to_owned(),
            cpu: cpu.map(|cpu| cpu.brand().trim().to_owned()).unwrap_or_default(),
            features: detected(),
        }
    }

    /// Whether `word` is this host's architecture or one of its features.
    pub fn has(&self, word: &str) -> bool {
        self.arch == word || self.features.iter().any(|feature| feature == word)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} {}: {})", self.cpu, self.os, self.arch, self.features.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_machines_features_get_the_names_that_baselines_use() {
        let rk3588 = "Features\t: fp asimd aes fphp asimdhp asimddp\n\
                      CPU part\t: 0xd0b\nCPU part\t: 0xd05\nCPU part\t: 0xd0b\n";
        assert_eq!(
            Host::described("Linux", "aarch64", rk3588).to_string(),
            "Arm part 0xd05 and 0xd0b (linux aarch64: neon fp16 dotprod)"
        );
        let xeon = "model name\t: Xeon\nflags\t\t: fpu sse4_2 avx2 avx512_vnni\nvmx flags\t: fma\n";
        assert_eq!(
            Host::described("Linux", "x86_64", xeon).to_string(),
            "Xeon (linux x86_64: sse4.2 avx2 avx512vnni)"
        );
        assert!(Host::described("Darwin", "arm64", "").has("aarch64"));
    }
}

//! The shell of a self-contained page: shared styles and scripts, embedded data, and a policy that
//! forbids every request.
//!
//! Any page built on it can read its data with `unpack`, and use the addresses (page/route.js), the
//! tables and menus (page/widgets.js) and the charts (page/chart.js).

use std::io::Write;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

use crate::text::html;

/// Trusted types make any attempt to parse a string as markup an error.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; \
    img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'";

const SHARED_STYLES: [&str; 3] = [
    include_str!("../../page/base.css"),
    include_str!("../../page/widgets.css"),
    include_str!("../../page/chart.css"),
];

const SHARED_SCRIPTS: [&str; 6] = [
    include_str!("../../page/dom.js"),
    include_str!("../../page/format.js"),
    include_str!("../../page/route.js"),
    include_str!("../../page/widgets.js"),
    include_str!("../../page/scales.js"),
    include_str!("../../page/chart.js"),
];

/// A page that its scripts draw from its data.
pub struct Page<'a> {
    pub title: &'a str,
    /// What a reader without JavaScript sees instead.
    pub plain_text: &'a str,
    /// Added to the shared styles.
    pub styles: &'a [&'a str],
    /// Run in order after the shared scripts, in one block, so that they share their names.
    pub scripts: &'a [&'a str],
    pub data: Vec<Packed>,
}

impl Page<'_> {
    pub fn render(&self) -> String {
        let data = self.data.iter().map(|Packed { name, base64 }| {
            format!("<script type=\"application/gzip\" id=\"data-{name}\">{base64}</script>\n")
        });
        format!(
            include_str!("../../page/shell.html"),
            policy = POLICY,
            title = html(self.title),
            styles = [&SHARED_STYLES, self.styles].concat().join("\n"),
            plain_text = html(self.plain_text),
            data = data.collect::<String>(),
            scripts = [&SHARED_SCRIPTS[..], &["{"], self.scripts, &["}"]].concat().join("\n"),
        )
    }
}

/// JSON, gzipped and in base64, so that nothing in it can end its element.
pub struct Packed {
    name: String,
    base64: String,
}

impl Packed {
    /// `unpack(name)` gives the value back in the page.
    pub fn new(name: impl Into<String>, value: &impl Serialize) -> Self {
        let json = serde_json::to_vec(value).expect("page data has only string keys");
        let mut encoder = GzEncoder::new(Vec::new(), Compression::new(4));
        let gzip = encoder.write_all(&json).and_then(|()| encoder.finish());
        Self { name: name.into(), base64: STANDARD.encode(gzip.expect("memory takes any write")) }
    }
}

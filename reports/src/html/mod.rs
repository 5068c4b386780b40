//! report.html: an index that is read when the page opens, and details that are read on demand.

mod details;
mod figures;
mod index;
pub mod page;
mod versions;

use crate::support::Matrix;
use crate::table::Table;
use crate::text::{list, without_colours};
use crate::{finding, terminal};
use page::{Packed, Page};

const STYLES: [&str; 3] = [
    include_str!("../../page/report/frame.css"),
    include_str!("../../page/report/lists.css"),
    include_str!("../../page/report/case.css"),
];

const SCRIPTS: [&str; 14] = [
    include_str!("../../page/report/data.js"),
    include_str!("../../page/report/links.js"),
    include_str!("../../page/report/badges.js"),
    include_str!("../../page/report/filters.js"),
    include_str!("../../page/report/overview.js"),
    include_str!("../../page/report/findings.js"),
    include_str!("../../page/report/support.js"),
    include_str!("../../page/report/accuracy.js"),
    include_str!("../../page/report/versions.js"),
    include_str!("../../page/report/cases.js"),
    include_str!("../../page/report/plots.js"),
    include_str!("../../page/report/graph.js"),
    include_str!("../../page/report/case.js"),
    include_str!("../../page/report/main.js"),
];

pub fn report(table: &Table, matrices: &[Matrix]) -> String {
    let findings = finding::listed(table);
    let kept = details::Kept::choose(table, &findings);
    let mut data =
        vec![Packed::new("index", &index::Index::new(table, &findings, matrices, &kept))];
    data.extend(details::pack(table, &kept));
    let backends = table.run.backends.iter().map(|backend| &backend.id);
    Page {
        title: &format!("opgauge: {}", list(backends, 3)),
        plain_text: &without_colours(&terminal::render(table, &findings)),
        styles: &STYLES,
        scripts: &SCRIPTS,
        data,
    }
    .render()
}

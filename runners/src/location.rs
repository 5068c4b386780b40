//! Where a Python backend runs: here, on an emulated Arm core, or on a board.

use std::collections::BTreeMap;

use crate::board::Board;
use crate::install::{CORES, Core};
use crate::patterns::Pattern;
use crate::{Manifest, OptionRule};

#[derive(Debug, Clone)]
pub(crate) enum Location {
    Here,
    Emulated(&'static Core),
    Board(Board),
}

impl Location {
    /// Gives a Python backend the options that choose its Python and its location.
    pub(crate) fn add_options(manifest: &mut Manifest) {
        let rule = |help: &str| OptionRule { help: help.to_owned(), ..OptionRule::default() };
        let host = OptionRule {
            // ssh would take a leading dash for an option.
            pattern: regex::Regex::new(r"[^-\s]\S*").ok().map(Pattern),
            ..rule("Run on this machine, as ssh names it: user@board, or ssh://user@board:PORT.")
        };
        let core = OptionRule {
            values: CORES.iter().map(|core| core.name.to_owned()).collect(),
            ..rule("Run the aarch64 build on this Arm core, emulated by qemu.")
        };
        let options = &mut manifest.options;
        options.insert("exe".to_owned(), rule("The Python of your own environment."));
        options.insert("host".to_owned(), host);
        options.extend(manifest.aarch64.then(|| ("core".to_owned(), core)));
    }

    pub(crate) fn of(options: &BTreeMap<String, String>) -> Result<Self, String> {
        let option = |key: &str| options.get(key).map(String::as_str);
        let Some(core) = CORES.iter().find(|core| option("core") == Some(core.name)) else {
            let board = option("host").map(|host| Board::new(host, option("exe")));
            return Ok(board.map_or(Self::Here, Self::Board));
        };
        let device = option("device").filter(|device| !device.eq_ignore_ascii_case("cpu"));
        match (option("host").or(option("exe")), device) {
            (Some(_), _) => Err("`core` emulates opgauge's own installation on this machine, so \
                                 it cannot go with `host` or `exe`"
                .to_owned()),
            (_, Some(device)) => {
                Err(format!("`core` emulates a CPU, and has no device `{device}`"))
            }
            (None, None) => Ok(Self::Emulated(core)),
        }
    }
}

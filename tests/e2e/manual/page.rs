//! Reads the fenced blocks of the README and the manual. docs/contributing.md explains their words.

use std::fs;
use std::path::{Path, PathBuf};

use wildmatch::WildMatchPattern;

const WORDS: [&str; 6] =
    ["nightly", "status", "numbers-vary", "output-varies", "tested-by", "file"];

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

pub struct Page {
    pub name: String,
    pub path: PathBuf,
    pub text: String,
}

pub struct Block<'a> {
    pub language: &'a str,
    words: Vec<&'a str>,
    pub body: &'a str,
}

/// A command, and the lines that the page shows it printing.
pub struct Example<'a> {
    pub command: String,
    pub shown: Vec<&'a str>,
}

impl Page {
    /// Every page, or only the one that `$PAGE` names.
    pub fn all() -> Vec<Self> {
        let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
        let paths = docs.chain(["README.md", "CHANGELOG.md"].map(|name| root().join(name)));
        let page = |path: PathBuf| {
            let name = path.file_name()?.to_str()?.strip_suffix(".md")?.to_owned();
            Some(Self { name, text: fs::read_to_string(&path).unwrap(), path })
        };
        let only = std::env::var("PAGE").ok();
        let is_wanted = |page: &Self| only.as_ref().is_none_or(|only| *only == page.name);
        let pages: Vec<_> = paths.filter_map(page).filter(is_wanted).collect();
        assert!(!pages.is_empty(), "there is no page {only:?}");
        pages
    }

    pub fn prose(&self) -> impl Iterator<Item = &str> {
        self.text.split("```").step_by(2)
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        self.text.split("```").skip(1).step_by(2).map(|fenced| {
            let (first_line, body) = fenced.split_once('\n').unwrap();
            let (language, words) = first_line.split_once(' ').unwrap_or((first_line, ""));
            let words: Vec<_> = words.split_whitespace().collect();
            let is_known = |word: &&str| WORDS.contains(&word.split('=').next().unwrap());
            assert!(
                !language.is_empty() && words.iter().all(is_known),
                "{}: `{first_line}`",
                self.name
            );
            Block { language, words, body }
        })
    }
}

impl<'a> Block<'a> {
    pub fn has(&self, word: &str) -> bool {
        self.words.contains(&word)
    }

    pub fn value(&self, key: &str) -> Option<&'a str> {
        self.words.iter().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn examples(&self) -> Vec<Example<'a>> {
        let prompt = match self.language {
            "sh" => "",
            "console" => "$ ",
            _ => return Vec::new(),
        };
        let mut examples: Vec<Example> = Vec::new();
        for line in self.body.lines().filter(|line| !line.trim().is_empty()) {
            match (examples.last_mut(), line.strip_prefix(prompt)) {
                (Some(last), _) if last.command.ends_with('\\') => {
                    last.command.pop();
                    last.command += line;
                }
                (_, Some(command)) => {
                    examples.push(Example { command: command.into(), shown: vec![] })
                }
                (last, None) => last.expect("a console block starts with `$ `").shown.push(line),
            }
        }
        examples
    }

    /// The first of the `shown` lines that is not among those `printed`, in order.
    pub fn first_missing(&self, shown: &[&'a str], printed: &str) -> Option<&'a str> {
        let plain = |line: &str| {
            let word = |word: &str| {
                let is_number =
                    self.has("numbers-vary") && word.contains(|c: char| c.is_ascii_digit());
                if is_number && !word.contains('…') { "0".to_owned() } else { word.to_owned() }
            };
            line.split_whitespace().map(word).collect::<Vec<_>>().join(" ")
        };
        let mut printed = printed.lines().map(plain);
        let is_missing = |line: &&str| {
            let pattern = WildMatchPattern::<'…', '\0'>::new(&plain(line));
            line.trim() != "…" && !printed.any(|line| pattern.matches(&line))
        };
        shown.iter().copied().filter(|_| !self.has("output-varies")).find(is_missing)
    }
}

#[test]
fn shown_lines_must_be_printed_in_their_order() {
    let block = |words| Block { language: "console", words, body: "" };
    let (exact, printed) = (block(vec![]), "ort:  3 pass\n\nskip this\nReport: out/report.html");
    assert_eq!(exact.first_missing(&["ort: 3 pass", "…", "Report: …"], printed), None);
    assert_eq!(exact.first_missing(&["Report: …", "ort: 3 pass"], printed), Some("ort: 3 pass"));
    assert_eq!(exact.first_missing(&["ort: 4 pass"], printed), Some("ort: 4 pass"));
    let loose = block(vec!["numbers-vary"]);
    assert_eq!(
        loose.first_missing(&["ort: 4 pass", "ort: 4 wrong"], printed),
        Some("ort: 4 wrong")
    );
}

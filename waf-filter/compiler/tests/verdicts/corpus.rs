//! Recall and false positives of `balanced` on the model-labelled values in `corpus/`, and on any
//! folder of real text.

use std::path::Path;
use std::{env, fs};

use redan_engine::Finding;

use crate::{Waf, encode, rules};

fn cases(file: &str) -> Vec<(String, String)> {
    let own = || concat!(env!("CARGO_MANIFEST_DIR"), "/tests/corpus").to_owned();
    let folder = env::var("REDAN_CORPUS_DIR").unwrap_or_else(|_| own());
    let text = fs::read_to_string(Path::new(&folder).join(file)).unwrap();
    let lines = text.lines().filter_map(|line| line.split_once('\t'));
    lines
        .map(|(kind, value)| (kind.to_owned(), serde_json::from_str(value).unwrap()))
        .collect()
}

fn send(waf: &Waf, kind: &str, value: &str) -> Vec<Finding> {
    match kind {
        "scanner" | "user-agent" => waf.judge("/", &[("user-agent", value)], b""),
        _ => waf.query(value),
    }
}

fn percent(part: usize, whole: usize) -> f64 {
    println!("{part} of {whole}");
    100.0 * part as f64 / whole as f64
}

#[test]
fn nine_in_ten_attacks_are_blocked() {
    let (waf, attacks) = (Waf::new("{}"), cases("attacks.tsv"));
    let missed = attacks
        .iter()
        .filter(|(kind, value)| send(&waf, kind, value).is_empty());
    let missed = missed.inspect(|case| println!("missed {case:?}")).count();
    assert!(percent(attacks.len() - missed, attacks.len()) >= 90.0);
}

#[test]
fn what_is_blocked_stays_blocked_in_any_body_and_encoding() {
    let waf = Waf::new("{}");
    let form = [("content-type", "application/x-www-form-urlencoded")];
    let attacks = cases("attacks.tsv").into_iter().map(|(_, value)| value);
    for value in attacks.filter(|value| !waf.query(value).is_empty()) {
        let json = serde_json::json!({ "a": [{ "v": value }] }).to_string();
        let twice = format!("v={}", encode(&encode(&value)));
        assert!(!waf.json("/", &json).is_empty(), "{json}");
        assert!(
            !waf.judge("/", &form, twice.as_bytes()).is_empty(),
            "{twice}"
        );
    }
}

fn false_positives(cases: &[(String, String)]) -> f64 {
    let waf = Waf::new("{}");
    let blocked = cases.iter().filter(|(kind, value)| {
        let findings = send(&waf, kind, value);
        if let Some(first) = findings.first() {
            println!(
                "{:?} at {:?} in {:.160}",
                rules(&findings),
                first.detail,
                format!("{value:?}")
            );
        }
        !findings.is_empty()
    });
    percent(blocked.count(), cases.len())
}

#[test]
fn at_most_one_in_two_hundred_ordinary_values_is_blocked() {
    assert!(false_positives(&cases("ordinary.tsv")) <= 0.5);
}

#[test]
#[ignore = "a measurement, which needs a folder of text files in REDAN_TEXT_DIR"]
fn at_most_one_in_two_hundred_paragraphs_of_real_text_is_blocked() {
    let folder = env::var_os("REDAN_TEXT_DIR").expect("REDAN_TEXT_DIR is not set");
    let mut paragraphs = Vec::new();
    for file in fs::read_dir(folder).unwrap() {
        let text = String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap()).into_owned();
        let own = text
            .split("\n\n")
            .filter(|paragraph| !paragraph.trim().is_empty());
        paragraphs.extend(own.map(|paragraph| (String::new(), paragraph.to_owned())));
    }
    paragraphs.sort();
    paragraphs.dedup();
    assert!(false_positives(&paragraphs) <= 0.5);
}

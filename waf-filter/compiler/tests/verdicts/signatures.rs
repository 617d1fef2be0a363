//! Each signature against its own examples.

use std::collections::BTreeSet;

use redan_engine::Finding;
use redan_engine::signatures::Target;

use crate::{Waf, encode, rules};

/// Sends `text` in one of the places that a signature looks at.
fn send(waf: &Waf, places: &[Target], text: &str) -> Vec<Finding> {
    match places[0] {
        _ if places.contains(&Target::Value) => waf.query(text),
        Target::Path => waf.judge(&encode(text), &[], b""),
        Target::FileName => {
            let part = format!("Content-Disposition: form-data; name=\"f\"; filename=\"{text}\"");
            let headers = [("content-type", "multipart/form-data; boundary=b")];
            let body = format!("--b\r\n{part}\r\n\r\nx\r\n--b--\r\n");
            waf.judge("/", &headers, body.as_bytes())
        }
        Target::Header => waf.judge("/", &[("x-note", text)], b""),
        Target::HeaderName => waf.judge("/", &[(text, "1")], b""),
        Target::Name | Target::QueryName => waf.judge(&format!("/?{}=1", encode(text)), &[], b""),
        Target::UserAgent => waf.judge("/", &[("user-agent", text)], b""),
        other => panic!("no way to send an example as {other:?}"),
    }
}

#[test]
fn every_example_gets_its_verdict() {
    let balanced = Waf::new("{}");
    let aggressive = Waf::new(r#"{"mode": "aggressive"}"#);
    let mut wrong = Vec::new();
    for signature in redan_compiler::signatures::all().unwrap() {
        let waf = if signature.aggressive {
            &aggressive
        } else {
            &balanced
        };
        assert!(!signature.blocks.is_empty() && !signature.passes.is_empty());
        for example in &signature.blocks {
            if !rules(&send(waf, &signature.on, example)).contains(&signature.id.as_str()) {
                wrong.push(format!("{} misses {example:?}", signature.id));
            }
        }
        for example in &signature.passes {
            let findings = send(waf, &signature.on, example);
            if !findings.is_empty() {
                wrong.push(format!("{:?} block {example:?}", rules(&findings)));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn ids_are_unique_and_start_with_their_category() {
    let mut seen = BTreeSet::new();
    for signature in redan_compiler::signatures::all().unwrap() {
        assert!(seen.insert(&signature.id), "{}", signature.id);
        assert!(
            signature
                .id
                .starts_with(&format!("{}-", signature.category))
        );
    }
}

/// Patterns compile on first use, where a failure would only look like a miss.
#[test]
fn every_pattern_compiles() {
    for set in &Waf::new(r#"{"mode": "aggressive"}"#).0.signature_sets {
        for signature in &set.signatures {
            let exceptions = signature.except.iter().chain(&signature.except_in);
            for pattern in exceptions.chain([&signature.pattern]) {
                assert_eq!(pattern.validate(), Ok(()), "{}", signature.id);
            }
        }
    }
}

//! The engine remembers common headers. No verdict depends on the requests before it.

use std::sync::Arc;

use redan_engine::Plan;
use redan_engine::plan::Binding;
use serde_json::json;

use crate::{Waf, rules};

const AGENT: [(&str, &str); 1] = [("user-agent", "Kettle/1.0")];

/// One lets [`AGENT`] pass, and the other blocks it.
fn pairs_of_profiles() -> [[serde_json::Value; 2]; 2] {
    let seclang = |file| json!({"mode": "off", "rules": [file]});
    [
        [json!({}), json!({"deny_patterns": ["kettle/"]})],
        [seclang("teapot.conf"), seclang("kettle.conf")],
    ]
}

fn waf(profiles: serde_json::Value) -> Waf {
    let rule = |word| format!(r#"SecRule REQUEST_HEADERS "@rx {word}/" "id:1,deny,t:lowercase""#);
    let files = json!({"teapot.conf": rule("teapot"), "kettle.conf": rule("kettle")});
    let policy = json!({"profiles": profiles, "files": files});
    let compiled = redan_compiler::compile(&serde_json::from_value(policy).unwrap()).unwrap();
    Waf(Arc::new(
        redan_compiler::load(&compiled.bundle).unwrap().plan,
    ))
}

#[test]
fn a_new_policy_judges_a_known_header_afresh() {
    for pair in pairs_of_profiles() {
        // Each plan is dropped before the next is made, which may then get its address.
        for round in 0..6 {
            let waf = waf(json!({"default": pair[round % 2]}));
            for _ in 0..2 {
                assert_eq!(waf.judge("/", &AGENT, b"").len(), round % 2);
            }
        }
    }
}

#[test]
fn each_profile_judges_a_header_for_itself() {
    for [lax, strict] in pairs_of_profiles() {
        let waf = waf(json!({"default": lax, "strict": strict}));
        for profile in [0, 1, 0, 1] {
            let binding = Binding {
                profile,
                ..waf.0.fallback
            };
            let exchange = waf.exchange_as(binding, "/", &AGENT, b"");
            assert_eq!(exchange.findings().len(), profile);
        }
    }
}

#[test]
fn an_edited_plan_judges_a_known_header_afresh() {
    let [[lax, strict], _] = pairs_of_profiles();
    let mut waf = waf(json!({"default": lax, "strict": strict}));
    assert_eq!(waf.judge("/", &AGENT, b""), []);
    Plan::edit(&mut waf.0).unwrap().profiles.swap(0, 1);
    assert_eq!(rules(&waf.judge("/", &AGENT, b"")), ["deny-pattern"]);
}

#[test]
fn a_value_is_judged_again_under_another_name() {
    let waf = Waf::new("{}");
    for _ in 0..2 {
        assert_eq!(waf.judge("/", &[("accept", "sqlmap/1.7")], b""), []);
        assert_ne!(waf.judge("/", &[("user-agent", "sqlmap/1.7")], b""), []);
    }
}

#[test]
fn what_another_header_let_off_is_not_remembered_as_clean() {
    let waf = Waf::new(r#"{"own_hosts": ["10.0.0.5"]}"#);
    let link = ("accept", r#"{"url": "http://10.0.0.5/"}"#);
    let own = [link, ("host", "10.0.0.5"), ("origin", "http://10.0.0.5")];
    assert_eq!(waf.judge("/", &own, b""), []);
    let findings = waf.judge("/", &[link, ("host", "a.test")], b"");
    assert_eq!(rules(&findings), ["ssrf-internal-host"]);
}

#[test]
fn a_table_full_of_clean_values_hides_no_attack() {
    for [_, strict] in pairs_of_profiles() {
        let waf = waf(json!({"default": strict}));
        for number in 0..10_000 {
            for (word, findings) in [("Saucer", 0), ("Kettle", 1)] {
                let agent = format!("{word}/{number}");
                let found = waf.judge("/", &[("user-agent", &agent)], b"");
                assert_eq!(found.len(), findings, "{agent}");
            }
        }
    }
}

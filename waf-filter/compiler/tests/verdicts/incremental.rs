//! Profiles that share programs, and a compiler that is used again and again.

use std::collections::BTreeMap;

use redan_compiler::{Incremental, Policy, Profile};
use serde_json::{Value, json};

use super::*;

const RULES: &str = r#"
SecRuleEngine On
SecRule &TX:strict "@eq 0" "id:1,phase:1,nolog,tag:Setup,setvar:tx.strict=1"
SecRule TX:strict "@eq 1" "id:2,phase:1,deny,chain"
    SecRule ARGS "@rx ^a+b"
SecRule ARGS "@pm cat dog" "id:3,phase:2,deny,tag:pets"
SecRule TX:/^s/ "@eq 7" "id:4,phase:2,deny"
"#;
const WORDS: [&str; 7] = ["aab", "cat", "dog", "own", "seven", "plain", "<script>"];

fn files() -> BTreeMap<String, String> {
    BTreeMap::from([("base.conf".to_owned(), RULES.to_owned())])
}

/// Each differs from the first in something that a shared program could get wrong.
fn profiles() -> Vec<Profile> {
    let own = |rule: &str| json!({"directives": [rule]});
    let changes = [
        json!({}),
        json!({"exclusions": [{"rule": "1"}]}),
        json!({"exclusions": [{"rule": "setup"}]}),
        json!({"exclusions": [{"rule": "1", "path": "/elsewhere"}]}),
        json!({"exclusions": [{"rule": "3"}]}),
        json!({"exclusions": [{"rule": "pets", "field": "query:v"}]}),
        json!({"mode": "balanced"}),
        own("SecRuleRemoveById 3"),
        own(r#"SecRuleUpdateTargetById 2 "!ARGS:v""#),
        own(r#"SecRule ARGS "@streq own" "id:5,phase:1,deny""#),
        own(r#"SecRule ARGS "@streq seven" "id:5,phase:1,pass,nolog,setvar:tx.seven=7""#),
        own("SecRuleEngine Off"),
    ];
    let profile = |mut change: Value| {
        change["rules"] = json!(["base.conf"]);
        change["mode"] = change.get("mode").cloned().unwrap_or(json!("off"));
        serde_json::from_value(change).unwrap()
    };
    changes.map(profile).into()
}

fn policy<'a>(profiles: impl Iterator<Item = (usize, &'a Profile)>) -> Policy {
    Policy {
        profiles: (profiles.map(|(index, own)| (format!("p{index}"), own.clone()))).collect(),
        files: files(),
        ..Policy::default()
    }
}

/// The rules that each word matches.
fn verdicts(bundle: &[u8], index: usize) -> [String; 7] {
    let waf = Waf(Arc::new(redan_compiler::load(bundle).unwrap().plan));
    let named = |own: &redan_engine::plan::Profile| own.name == format!("p{index}");
    let binding = Binding {
        profile: waf.0.profiles.iter().position(named).unwrap(),
        ..Binding::default()
    };
    WORDS.map(|word| {
        let exchange = waf.exchange_as(binding, &format!("/?v={}", encode(word)), &[], b"");
        rules(exchange.findings()).join(" ")
    })
}

#[test]
fn a_profile_judges_as_it_would_alone_whatever_was_compiled_before() {
    let profiles = profiles();
    let alone = |own: (usize, &Profile)| {
        let compiled = redan_compiler::compile(&policy([own].into_iter())).unwrap();
        verdicts(&compiled.bundle, own.0)
    };
    let expected = Vec::from_iter(profiles.iter().enumerate().map(alone));
    assert_eq!(expected[0], ["2", "3", "3", "", "", "", ""]);
    assert_eq!(expected[1], ["", "3", "3", "", "", "", ""]);
    assert_eq!(expected[10][4], "4");

    let broken = |rule: &str| Profile {
        directives: vec![rule.to_owned()],
        ..profiles[0].clone()
    };
    for first in 0..profiles.len() {
        let mut compiler = Incremental::default();
        for count in [1, 3, profiles.len(), 2] {
            let window = || profiles.iter().enumerate().cycle().skip(first).take(count);
            let bundle = compiler.compile(&policy(window())).unwrap().bundle;
            for (index, _) in window() {
                assert_eq!(verdicts(&bundle, index), expected[index], "{first} {index}");
            }
            for rule in ["SecRule ARGS", r#"SecRule ARGS "@rx (" "id:9,deny""#] {
                assert!(compiler.check("broken", &broken(rule)).is_err());
            }
        }
    }
}

#[test]
fn exclusions_need_no_program_of_their_own() {
    let (profiles, mut compiler) = (profiles(), Incremental::default());
    let some = |indices: &[usize]| policy(indices.iter().map(|&index| (index, &profiles[index])));
    compiler.compile(&some(&[0, 4, 5, 6])).unwrap();
    assert_eq!(compiler.programs(), (1, 0));
    compiler.compile(&some(&[9])).unwrap();
    assert_eq!(compiler.programs(), (2, 1));
}

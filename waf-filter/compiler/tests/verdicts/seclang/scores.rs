//! A score on which no rule acts.

use std::fs;

use redan_compiler::{Folder, Policy, compile, compile_from};
use serde_json::json;

use super::policy;

const ADDS: &str = "SecRule ARGS bad id:1,phase:2,block,setvar:tx.points=+5";
const DENIES: &str = "SecRule TX:points \"@ge 5\" id:5,phase:2,deny";

fn is_refused(text: &str) -> bool {
    let problem = compile(&policy(text, json!({}))).err();
    problem
        .inspect(|p| assert!(p.message.contains("no later rule acts on"), "{p}"))
        .is_some()
}

#[test]
fn a_score_must_lead_to_a_refusal() {
    for (rest, refused) in [
        ("", true),
        (DENIES, false),
        ("SecRule TX:points \"@ge 5\" id:5,phase:2,pass,log", true),
        ("SecRule TX:points \"@ge 5\" id:5,phase:1,deny", true),
        ("SecRule TX:points \"@ge 5\" id:5,phase:5,deny", true),
        ("SecRule TX:other \"@ge 5\" id:5,phase:2,deny", true),
        ("SecRule TX:/^poi/ \"@ge 5\" id:5,phase:2,redirect:/", false),
        (
            "SecAction id:4,phase:2,setvar:tx.sum=+%{tx.points}\nSecRule TX:sum \"@ge 5\" id:5,phase:3,deny",
            false,
        ),
        (
            "SecRule TX:points \"@lt 5\" id:4,phase:2,skip:1\nSecAction id:5,phase:2,deny",
            false,
        ),
        (
            "SecAction id:3,phase:1,initcol:ip=a\nSecRule IP:bad 1 id:4,phase:1,deny\nSecRule TX:points \"@ge 5\" id:5,phase:5,setvar:ip.bad=1",
            false,
        ),
        (&format!("{DENIES},chain\nSecRule TX:never_set 1"), true),
        ("SecRuleEngine DetectionOnly", false),
    ] {
        assert_eq!(is_refused(&format!("{ADDS}\n{rest}")), refused, "{rest}");
    }
    assert!(is_refused(&format!("{DENIES}\n{ADDS}")));
    assert!(!is_refused(&format!(
        "SecDefaultAction phase:2,deny\n{ADDS}"
    )));
}

#[test]
fn only_a_directive_that_names_the_blocking_rule_may_switch_it_off() {
    let rules = format!("{ADDS}\n{DENIES}").replace("points", "score");
    for (change, refused) in [
        ("SecRuleRemoveById 5", false),
        ("SecRuleUpdateActionById 5 pass", false),
        ("SecRuleRemoveById 4-9", true),
    ] {
        assert_eq!(
            is_refused(&format!("{rules}\n{change}")),
            refused,
            "{change}"
        );
    }
}

#[test]
fn the_core_rule_set_does_not_load_without_its_blocking_rules() {
    let sets = [
        (
            "REDAN_CRS_DIR",
            &["crs-setup.conf.example", "rules/*.conf"][..],
        ),
        ("REDAN_DEBIAN_CRS_DIR", &["rules/*.conf"]),
    ];
    for (variable, rules) in sets {
        let Some(folder) = redan_prerequisites::path_in(variable) else {
            continue;
        };
        let with = |name: &str, text: &str| {
            let policy = json!({"profiles": {"default": {"mode": "off", "rules": rules}}, "files": {name: text}});
            let policy: Policy = serde_json::from_value(policy).unwrap();
            compile_from(&policy, &mut Folder(folder.clone()))
                .map(drop)
                .map_err(|p| p.message)
        };
        let name = "rules/REQUEST-949-BLOCKING-EVALUATION.conf";
        let whole = fs::read_to_string(folder.join(name)).unwrap();
        assert_eq!(with(name, &whole), Ok(()));
        assert!(with(name, "").unwrap_err().contains(name));
        let cut = &whole[..whole[..whole.find("id:949110").unwrap()]
            .rfind("SecRule")
            .unwrap()];
        assert!(
            with(name, cut)
                .unwrap_err()
                .contains("no later rule acts on")
        );
    }
}

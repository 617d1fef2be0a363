//! Generated rule sets, to show that folding and screening change no result.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use redan_engine::plan::Chosen;
use redan_engine::request::Request;
use redan_engine::{Budget, Exchange};

use super::{Case, Rules, get, post};

fn rule() -> impl Strategy<Value = String> {
    let test = || {
        let targets = select(vec![
            "TX:a",
            "TX:b",
            "&TX:a",
            "&TX:c",
            "TX:0",
            "TX:/^[ab]$/",
            "ARGS",
            "ARGS:x",
            "ARGS_NAMES|RESPONSE_BODY",
            "MATCHED_VAR",
            "ARGS_NAMES",
            "&ARGS:x",
            "REQUEST_HEADERS:Accept",
            "REQUEST_HEADERS|REQUEST_METHOD",
            "&REQUEST_HEADERS:Accept",
        ]);
        let operators = select(vec![
            "@eq 0",
            "@eq 1",
            "!@eq 1",
            "@lt %{tx.b}",
            "@rx ab",
            "@rx ^[0-9]",
            "@pm ba 1",
            "@streq a b",
            "@streq 1",
            "!@rx ab",
            "@rx ^$",
            "@rx ^a.?$",
        ]);
        (targets, operators)
            .prop_map(|(targets, operator)| format!("SecRule {targets} \"{operator}\""))
    };
    let actions = || {
        let action = select(vec![
            "nolog",
            "nolog",
            "setvar:tx.a=1",
            "setvar:tx.a=+1",
            "setvar:tx.b=%{tx.a}",
            "setvar:tx.c=+%{tx.a}",
            "setvar:!tx.a",
            "setvar:tx.c=0",
            "setvar:tx.%{MATCHED_VAR}=1",
            "skip:1",
            "skipAfter:M",
            "tag:t",
            "tag:t",
            "capture",
            "t:lowercase",
            "t:urlDecode",
            "t:removeWhitespace",
            "multiMatch",
            "ctl:ruleRemoveByTag=t",
            "ctl:ruleRemoveById=4-6",
            "ctl:ruleRemoveTargetById=3-9;TX:a",
            "ctl:ruleEngine=DetectionOnly",
            "deny",
            "allow:phase",
            "allow",
        ]);
        prop::collection::vec(action, 0..4).prop_map(|actions| actions.join(","))
    };
    let head = prop_oneof![3 => test(), 1 => Just("SecAction".to_owned())];
    let chain = prop::option::weighted(0.2, (test(), actions()));
    let phase = select(vec![1, 1, 1, 1, 2, 2, 2, 3, 4, 5]);
    (
        head,
        phase,
        select(vec!["log", "nolog"]),
        actions(),
        chain,
        prop::bool::weighted(0.15),
    )
        .prop_map(|(head, phase, log, actions, chain, marker)| {
            let chain = chain.map_or(String::new(), |(test, actions)| {
                format!(",chain\n{test} t:none,{actions}")
            });
            let marker = if marker { "\nSecMarker M" } else { "" };
            format!("{head} id:ID,phase:{phase},{log},{actions}{chain}{marker}\n")
        })
}

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(2), ..Config::default() })]

    #[test]
    fn the_compiled_plan_agrees_with_the_plain_one(rules in prop::collection::vec(rule(), 1..12)) {
        let numbered = (1..).zip(&rules).map(|(id, rule): (u32, _)| rule.replace("ID", &id.to_string()));
        let rules = Rules::new(&format!("SecResponseBodyAccess On\n{}", numbered.collect::<String>()));
        for target in ["/", "/?x=1", "/?x=a&ab=b", "/?y=A%2520B&x=0", "/?x=b+%2561"] {
            for accept in [None, Some(""), Some("A%42"), Some("1")] {
                let headers = Vec::from_iter(accept.map(|value| ("accept", value)));
                // `run` compares the two.
                rules.run(&Case { response: "ab", headers, ..get(target) });
            }
        }
    }
}

#[test]
fn a_chain_that_files_each_header_runs_for_any_name_that_some_rule_would_notice() {
    let filing = r#"SecAction "id:1,phase:1,nolog,setvar:'tx.list=/proxy/ /if/'"
        SecRule REQUEST_HEADERS_NAMES "@rx ^.*$" \
            "id:2,phase:1,log,capture,t:lowercase,setvar:tx.seen_%{tx.0}=/%{tx.0}/,chain"
        SecRule TX:/^seen_/ "@within %{tx.list}"
    "#;
    let after = |test: &str| format!("{filing}SecRule {test} id:3,phase:2,log");
    let before = |actions: &str| format!("SecAction id:3,phase:1,nolog,{actions}\n{filing}");
    for (text, header, expected) in [
        (filing.to_owned(), "proxy", "2"),
        (filing.to_owned(), "x-proxy", ""),
        (after(r#"TX:/n_x-/ "@contains own""#), "x-own", "3"),
        (after(r#"TX:seen_own "@contains own""#), "own", "3"),
        (after(r#"TX "@streq /own/""#), "own", "3"),
        (after(r#"TX:0 "@streq own""#), "own", "3"),
        (
            format!(r#"{filing}SecRule REQUEST_URI "@rx ." id:3,phase:2,log,logdata:%{{TX.0}}"#),
            "own",
            "3",
        ),
        (
            format!(
                r#"{filing}SecRule REQUEST_HEADERS_NAMES "@streq %{{TX.0}}" id:3,phase:2,log,capture"#
            ),
            "own",
            "3",
        ),
        (before("setvar:tx.seen_it=/if/"), "own", "2"),
        (before("setvar:tx.s%{REQUEST_HEADERS.own}=/if/"), "own", "2"),
    ] {
        let rules = Rules::new(&text);
        let case = Case {
            headers: vec![(header, "een_it")],
            ..get("/")
        };
        // Only from the third time is a name remembered.
        for _ in 0..3 {
            assert_eq!(rules.verdict(&case), expected, "{text}");
        }
    }
}

#[test]
fn the_last_phase_sees_a_body_that_a_refusal_kept_from_the_second() {
    let rules = Rules::new(r#"SecRule &ARGS_POST "@gt 0" id:1,phase:5,log"#);
    let body = format!("{{\"{}\":[{}0]}}", "k".repeat(10_000), "0,".repeat(1000));
    let exchange = rules.run(&post("application/json", &body));
    assert!(exchange.is_decided() && exchange.rules().contains(&"1"));

    let rules = Rules::new(
        "SecAction id:1,phase:1,deny\nSecRule REQUEST_BODY \"@streq 0\" id:2,phase:5,log,t:length",
    );
    assert_eq!(rules.verdict(&get("/")), "1 2 -> 403");
}

#[test]
fn what_an_early_response_changes_holds_for_the_body() {
    let rules = Rules::new(
        r#"SecAction id:1,phase:3,nolog,setvar:tx.a=1
        SecRule TX:a "@eq 1" id:2,phase:2,log,chain
        SecRule ARGS_POST x"#,
    );
    for (plan, host) in &rules.0 {
        let headers = [
            (":method", "POST"),
            (":path", "/"),
            ("content-type", "application/json"),
        ];
        let request = Request::from_headers(headers.map(|(n, v)| (n.as_bytes(), v.as_bytes())));
        let (chosen, host) = (
            Chosen::new(plan, plan.fallback).unwrap(),
            Box::new(host.clone()),
        );
        let mut exchange = Exchange::new(chosen, request, &Budget::default(), host);
        exchange.request_headers(false, false);
        exchange.response_headers([(&b":status"[..], &b"200"[..])], false, false);
        exchange.request_body(5, true, |range| b"[\"x\"]"[range].to_vec());
        assert_eq!(exchange.rules(), ["2"]);
    }
}

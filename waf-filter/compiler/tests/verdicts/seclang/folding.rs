//! Generated rule sets, to show that folding and screening change no result.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::{Case, Rules, get};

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
            // `run` compares the two.
            rules.run(&Case { response: "ab", ..get(target) });
        }
    }
}

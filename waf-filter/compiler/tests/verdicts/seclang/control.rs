//! Phases, disruptive actions, skips, and the ways to change or exclude rules.

use serde_json::json;

use super::{Case, Rules, get, policy, post};

/// `first`, and then a rule that logs in each phase.
fn before_all_phases(first: &str) -> String {
    let each = (1..=5).map(|phase| format!("SecAction id:{phase},phase:{phase},tag:t{phase}\n"));
    Rules::new(&format!("{first}\n{}", each.collect::<String>())).verdict(&get("/?a=1"))
}

#[test]
fn each_action_ends_what_it_should() {
    for (actions, expected) in [
        ("phase:1", "1 2 3 4 5"),
        ("phase:2,deny", "1 9 5 -> 403"),
        ("phase:3,deny,status:451", "1 2 9 5 -> 451"),
        ("phase:5,deny", "1 2 3 4 9 5"),
        ("phase:1,redirect:/login", "9 5 -> 302"),
        ("phase:1,allow", "5"),
        ("phase:1,allow:request", "3 4 5"),
        ("phase:1,allow:phase", "2 3 4 5"),
        ("phase:2,skip:1", "1 3 4 5"),
        ("phase:1,skipAfter:3", "2 3 4 5"),
        ("phase:1,ctl:ruleEngine=Off", ""),
        ("phase:1,ctl:ruleEngine=DetectionOnly,deny", "9 1 2 3 4 5"),
        (
            "phase:1,ctl:ruleRemoveById=2-3,ctl:ruleRemoveByTag=t5",
            "1 4",
        ),
    ] {
        assert_eq!(
            before_all_phases(&format!("SecRule ARGS 1 id:9,nolog,{actions}")),
            expected,
            "{actions}"
        );
    }
}

#[test]
fn block_is_what_the_default_action_says() {
    let rule = "SecRule ARGS 1 id:1,block";
    assert_eq!(Rules::new(rule).verdict(&get("/?a=1")), "1");
    let strict = format!("SecDefaultAction phase:2,deny,status:406\n{rule}");
    assert_eq!(Rules::new(&strict).verdict(&get("/?a=1")), "1 -> 406");
}

#[test]
fn later_directives_and_controls_change_a_rule() {
    let rule = "SecRule ARGS bad \"id:1,phase:2,deny,tag:'group/one',msg:'Bad word'\"";
    for (change, own, other) in [
        ("SecRuleRemoveById 7 0-3", "", ""),
        ("SecRuleRemoveByTag group/.*", "", ""),
        ("SecRuleRemoveByMsg \"Bad word\"", "", ""),
        ("SecRuleUpdateTargetById 1 !ARGS:own", "", "1 -> 403"),
        (
            "SecRuleUpdateTargetByTag group/one \"!ARGS:/^OW/\"",
            "",
            "1 -> 403",
        ),
        ("SecRuleUpdateTargetById 1 ARGS:own ARGS", "1 -> 403", ""),
        ("SecRuleUpdateActionById 1 pass", "1", "1"),
        (
            "SecAction id:2,phase:1,nolog,ctl:ruleRemoveTargetById=1;ARGS:own",
            "",
            "1 -> 403",
        ),
        (
            "SecAction id:2,phase:1,nolog,ctl:ruleRemoveTargetByTag=group/one;ARGS",
            "",
            "",
        ),
    ] {
        for text in [format!("{rule}\n{change}"), format!("{change}\n{rule}")] {
            let rules = Rules::new(&text);
            assert_eq!(
                ["/?own=bad", "/?other=bad"].map(|t| rules.verdict(&get(t))),
                [own, other],
                "{text}"
            );
        }
    }
}

#[test]
fn a_removed_rule_can_be_written_anew() {
    let rules =
        Rules::new("SecAction id:1,deny\nSecRuleRemoveById 1\nSecAction id:1,deny,status:418");
    assert_eq!(rules.verdict(&get("/")), "1 -> 418");
}

const SCORING: &str = "SecAction id:1,phase:1,nolog,setvar:tx.inbound_anomaly_score_threshold=5
    SecRule ARGS bad id:2,tag:attack-words,setvar:tx.score=+5
    SecRule TX:score \"@ge %{tx.inbound_anomaly_score_threshold}\" id:3,deny";

#[test]
fn a_profiles_exclusions_and_thresholds_apply_to_rules() {
    for (profile, own, other) in [
        (json!({}), "2 3 -> 403", "2 3 -> 403"),
        (
            json!({ "exclusions": [{ "rule": 2, "field": "own" }] }),
            "",
            "2 3 -> 403",
        ),
        (
            json!({ "exclusions": [{ "rule": "attack-words", "path": "/own" }] }),
            "",
            "2 3 -> 403",
        ),
        (
            json!({ "exclusions": [{ "rule": 3, "path": "/own" }] }),
            "2",
            "2 3 -> 403",
        ),
        (json!({ "inbound_anomaly_threshold": 6 }), "2", "2"),
    ] {
        let rules = Rules::of(&policy(SCORING, profile));
        assert_eq!(
            ["/own?own=bad", "/?other=bad"].map(|t| rules.verdict(&get(t))),
            [own, other]
        );
    }
}

#[test]
fn removing_the_rule_that_blocks_is_named() {
    for policy in [
        policy(&format!("{SCORING}\nSecRuleRemoveById 2-3"), json!({})),
        policy(SCORING, json!({ "exclusions": [{ "rule": 3 }] })),
        policy(
            &format!("{SCORING}\nSecAction id:4,phase:1,ctl:ruleRemoveById=3"),
            json!({}),
        ),
    ] {
        let warnings = redan_compiler::compile(&policy).unwrap().warnings;
        assert!(
            warnings[0]
                .message
                .contains("rule 3 is what turns the anomaly score"),
            "{warnings:?}"
        );
    }
}

#[test]
fn a_body_that_rules_cannot_read_is_refused_unless_they_decide_on_it() {
    let broken = post("application/json", "{\"a\": oops");
    for (text, expected) in [
        ("SecRule ARGS bad id:1", "body-malformed -> 400"),
        ("SecRuleEngine DetectionOnly", "body-malformed"),
        ("SecRequestBodyAccess Off", ""),
        (
            "SecRule REQBODY_ERROR \"@eq 1\" id:1,deny,status:422",
            "1 -> 422",
        ),
        (
            "SecRule REQBODY_ERROR \"@eq 1\" id:1,pass",
            "1 body-malformed",
        ),
        ("SecRequestBodyLimit 5", "body-size -> 413"),
        (
            "SecRequestBodyLimit 5\nSecAction id:1,phase:1,nolog,ctl:ruleEngine=Off",
            "",
        ),
        (
            "SecRequestBodyLimit 5\nSecRuleEngine DetectionOnly\nSecAction id:1,phase:1,nolog,ctl:ruleEngine=On",
            "body-size -> 413",
        ),
        (
            "SecAction id:1,deny\nSecRule RESPONSE_STATUS 403 id:2,phase:5",
            "1 2 -> 403",
        ),
    ] {
        assert_eq!(Rules::new(text).verdict(&broken), expected, "{text}");
    }
}

#[test]
fn a_control_chooses_the_body_processor() {
    let rules = Rules::new(
        "SecAction id:1,phase:1,nolog,ctl:requestBodyProcessor=JSON\nSecRule ARGS:json.a bad id:2",
    );
    assert_eq!(
        rules.verdict(&post("text/plain", "{\"a\": \"b\\u0061d\"}")),
        "2"
    );
}

#[test]
fn a_response_is_read_up_to_its_limit() {
    let case = Case {
        response: "one two",
        ..get("/")
    };
    for (settings, expected) in [
        ("", ""),
        ("SecResponseBodyAccess On", "1 2"),
        (
            "SecResponseBodyAccess On\nSecResponseBodyMimeType text/xml",
            "",
        ),
        (
            "SecResponseBodyAccess On\nSecResponseBodyLimit 6",
            "response-size -> 500",
        ),
        (
            "SecResponseBodyAccess On\nSecResponseBodyLimit 6\nSecResponseBodyLimitAction ProcessPartial",
            "1",
        ),
        (
            "SecResponseBodyAccess On\nSecResponseBodyLimit 6\nSecResponseBodyLimitAction Reject",
            "response-size -> 500",
        ),
    ] {
        let text = format!(
            "{settings}\nSecRule RESPONSE_BODY one id:1,phase:4\nSecRule RESPONSE_BODY two id:2,phase:4"
        );
        assert_eq!(Rules::new(&text).verdict(&case), expected, "{settings}");
    }
}

#[test]
fn a_limit_on_a_rules_work_never_counts_in_a_requests_favour() {
    let slow = "^(?=a)(?:a+)+\\b(?<!a)";
    let (hard, long) = (
        format!("v={}", "a".repeat(60)),
        format!("v={}", "b".repeat(70_000)),
    );
    for (text, body, expected) in [
        (
            format!("SecRule ARGS !{slow} id:1,phase:2,deny"),
            &hard,
            "1 -> 403",
        ),
        (
            format!("SecRule ARGS {slow} id:1,phase:2,nolog,allow"),
            &hard,
            "rule-limit -> 400",
        ),
        (
            format!("SecRule ARGS {slow} id:1,phase:2,nolog,skip:1\nSecAction id:2,phase:2"),
            &hard,
            "rule-limit -> 400",
        ),
        (
            format!("SecRule ARGS {slow} id:1,phase:2,nolog,setvar:tx.a=1"),
            &hard,
            "rule-limit -> 400",
        ),
        (
            "SecRule REQUEST_URI ^%{ARGS.v} id:1,phase:2,deny".into(),
            &long,
            "1 -> 403",
        ),
        (
            "SecRule ARGS . id:1,phase:2,nolog,setvar:tx.all=%{tx.all}%{MATCHED_VAR}".into(),
            &long,
            "rule-limit -> 400",
        ),
    ] {
        let case = post("application/x-www-form-urlencoded", body);
        assert_eq!(Rules::new(&text).verdict(&case), expected, "{text}");
    }
}

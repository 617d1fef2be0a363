//! A second policy that is compared during a roll-out.

use redan_compiler::staged::{BLAMELESS_PROPERTY, Staged, TALLY_PROPERTY, Trial};
use redan_host::{Proxy, Request, Response};
use serde_json::{Value, json};

use super::{FORM, policy, post, records, send, status};

fn denying(word: &str) -> Value {
    policy(json!({"mode": "off", "deny_patterns": [word]}))
}

fn comparing(enforced: &Value, compared: &Value, enforces_new: bool) -> Proxy {
    let [enforced, compared] = [enforced, compared].map(|policy| policy.to_string().into_bytes());
    let staged = Staged {
        enforced: &enforced,
        backstop: None,
        trial: Some(Trial {
            token: 7,
            compared: &compared,
            enforces_new,
        }),
    };
    let builder = Proxy::builder(redan_modules::WAF).hold_headers();
    builder
        .buffer_limit(64 << 20)
        .start(staged.encode().unwrap())
        .unwrap()
}

fn counts(proxy: &Proxy) -> [u64; 4] {
    ["neither", "old", "new", "both"]
        .map(|by| proxy.metric(&format!("redan_waf_compared_total.blocked_by.{by}")))
}

#[test]
fn the_compared_policy_sees_each_body_whole_however_the_enforced_one_lets_it_go() {
    let off = json!({"hold_headers": true, "select": [{"hosts": ["*"], "skip": true}]});
    let mut small_buffer = denying("unsaid");
    small_buffer["host_buffer_kb"] = json!(32);
    for enforced in [denying("unsaid"), off, small_buffer] {
        let (proxy, alone) = (
            comparing(&enforced, &denying("needle"), false),
            super::start(&enforced),
        );
        let splits = post(FORM, "a=hay&b=needle").splits();
        for request in &splits {
            let [with, without] = [&proxy, &alone].map(|proxy| send(proxy, request));
            let seen = |outcome: &redan_host::Outcome| {
                (outcome.status(), outcome.upstream.body_at.clone())
            };
            assert_eq!(seen(&with), seen(&without));
        }
        // A body in the VM cannot go on before undeclared trailers, and is then not compared.
        let [neither, old, new, both] = counts(&proxy);
        assert!(
            new >= splits.len() as u64 - 1 && [neither, old, both] == [0; 3],
            "{enforced}: {new}"
        );
    }
}

#[test]
fn a_challenge_is_no_block_on_either_side() {
    let rule = json!({"name": "robots", "when": {"path": "*"}, "action": "challenge"});
    let (old, new) = (denying("unsaid"), policy(json!({"custom_rules": [rule]})));
    for (proxy, expected) in [
        (comparing(&old, &new, false), 200),
        (comparing(&new, &old, true), 403),
    ] {
        assert_eq!(status(&proxy, &Request::get("/")), expected);
        assert_eq!((counts(&proxy), records(&proxy).len()), ([1, 0, 0, 0], 1));
    }
}

#[test]
fn response_rules_and_collections_are_compared_without_touching_the_enforced_ones() {
    let counting = |limit: u32| {
        policy(json!({"mode": "off", "directives": [
            "SecResponseBodyAccess On",
            "SecAction \"id:1,phase:1,pass,nolog,initcol:global=all\"",
            format!("SecRule GLOBAL:seen \"@ge {limit}\" \"id:2,phase:1,deny\""),
            format!("SecRule RESPONSE_BODY \"@contains secret-{limit}\" \"id:3,phase:4,deny\""),
            "SecAction \"id:4,phase:5,pass,nolog,setvar:global.seen=+1\"",
        ]}))
    };
    let proxy = comparing(&counting(4), &counting(2), false);
    let page = Response::ok("")
        .header("content-type", "text/html")
        .chunks(["a sec", "ret-2"]);
    assert_eq!(proxy.send(&Request::get("/"), &page).text(), "a secret-2");
    assert_eq!(counts(&proxy), [0, 0, 1, 0]);
    assert_eq!(records(&proxy)[0]["action"], "shadow");
    let statuses = [(); 4].map(|()| status(&proxy, &Request::get("/")) == 200);
    assert_eq!(
        (statuses, counts(&proxy)),
        ([true, true, true, false], [1, 0, 3, 1])
    );
}

#[test]
fn tallies_and_blame_go_by_which_policy_is_the_new_one() {
    let proxy = comparing(&denying("new"), &denying("old"), true);
    for (target, tally, is_blameless) in [
        ("/", "7 1 0 0 0", false),
        ("/?old", "7 1 0 1 0", false),
        ("/?new", "7 1 0 0 1", true),
        ("/?old-and-new", "7 1 1 0 0", false),
    ] {
        let state = send(&proxy, &Request::get(target)).filter_state;
        assert_eq!(
            (
                &*state[TALLY_PROPERTY],
                state.contains_key(BLAMELESS_PROPERTY)
            ),
            (tally, is_blameless)
        );
    }
}

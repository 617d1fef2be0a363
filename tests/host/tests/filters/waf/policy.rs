//! Choosing and replacing profiles.

use redan_host::{Proxy, Request};
use serde_json::{Value, json};

use super::{policy, post, start, status, waf};

fn denying(word: &str) -> Value {
    json!({ "mode": "off", "deny_patterns": [word] })
}

#[test]
fn forty_profiles_share_one_vm_and_one_set_of_signatures() {
    let names = || (0..40).map(|n| format!("s{n:02}"));
    let profiles: serde_json::Map<_, _> = names()
        .map(|name| (name.clone(), json!({ "deny_patterns": [name] })))
        .collect();
    let routes: Vec<_> = names()
        .map(|name| json!({ "name": name, "profile": name }))
        .collect();
    let proxy = start(&json!({ "profiles": profiles, "routes": routes }));
    assert!(proxy.memory_size(0) < waf(json!({})).memory_size(0) + (1 << 20));
    for name in names() {
        let expected = if name == "s07" { 400 } else { 200 };
        assert_eq!(status(&proxy, &Request::get("/s07").route(&name)), expected);
    }
}

#[test]
fn an_unknown_route_and_an_empty_configuration_get_the_signatures() {
    let attack = Request::get("/?q=%3Cscript%3Ex()").route("unlisted");
    assert_eq!(status(&waf(json!({ "mode": "off" })), &attack), 400);
    assert_eq!(
        status(
            &Proxy::builder(redan_modules::WAF).start("").unwrap(),
            &attack
        ),
        400
    );
}

#[test]
fn a_request_in_flight_keeps_its_policy() {
    let proxy = waf(denying("old"));
    let slow = post("text/plain", "new");
    let stream = proxy.open(&slow);
    proxy
        .reconfigure(policy(denying("new")).to_string())
        .unwrap();
    assert!(stream.request_body(&slow).outcome().upstream.is_complete());
    assert_eq!(status(&proxy, &slow), 400);
}

#[test]
fn a_route_that_is_going_away_keeps_its_profile_until_envoy_drops_it() {
    let proxy = waf(denying("old"));
    proxy.reconfigure("{}").unwrap();
    assert_eq!(status(&proxy, &Request::get("/old")), 400);
}

#[test]
fn a_refused_configuration_names_its_cause_and_changes_nothing() {
    let proxy = waf(denying("old"));
    let version = proxy.metric("redan_waf_policy_version");
    let refusal = proxy.reconfigure(policy(json!({ "mode": "strict" })).to_string());
    assert!(refusal.unwrap_err().0.contains("unknown variant `strict`"));
    assert_eq!(proxy.metric("redan_waf_policy_version"), version);
    assert_eq!(status(&proxy, &Request::get("/old")), 400);
}

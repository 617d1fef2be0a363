//! Reconfiguration, and what survives it.

use redan_cache_core::config_version;

use super::*;

#[test]
fn an_empty_configuration_is_a_plain_cache_on_every_route() {
    let proxy = start_with("");
    proxy.send(&Request::get("/fresh").route("any"), &fresh("a"));
    proxy.send(&Request::get("/silent").route("any"), &ok("a"));
    assert!(is_hit(&proxy, &Request::get("/fresh").route("any")));
    assert!(!is_hit(&proxy, &Request::get("/silent").route("any")));
}

#[test]
fn unlisted_routes_get_the_default_profile() {
    let proxy = start_with(r#"{"profiles": {"default": {"default_ttl_secs": 5.0}}}"#);
    let request = Request::get("/a").route("any");
    proxy.send(&request, &ok("a"));
    assert_eq!(status(&probe(&proxy, &request)), "hit; ttl=5");
}

#[test]
fn a_bad_configuration_is_refused_with_its_cause_and_the_old_one_stays() {
    let proxy = start();
    let refusal = proxy.reconfigure("{\n\"max_memory\": 1}").unwrap_err().0;
    assert!(
        refusal.contains("`max_memory`") && refusal.contains("line 2"),
        "{refusal}"
    );
    let version = config_version(config(64).as_bytes());
    assert_eq!(proxy.metric("redan_cache_policy_version"), version);
}

#[test]
fn the_cache_stays_warm_through_new_configurations_and_new_vms() {
    let (proxy, request) = (start(), Request::get("/a"));
    let in_flight = proxy.open(&request);
    proxy.reconfigure(config(128)).unwrap();
    in_flight.respond(&fresh("a"));
    drop(in_flight);
    proxy.reconfigure(config(32)).unwrap();
    assert!(is_hit(&proxy, &request));
    proxy.restart_worker(0);
    assert!(is_hit(&proxy, &request));
    let version = config_version(config(32).as_bytes());
    assert_eq!(proxy.metric("redan_cache_policy_version"), version);
}

#[test]
fn a_shorter_default_lifetime_applies_to_stored_responses() {
    let (proxy, request) = (start(), Request::get("/a").route("static"));
    proxy.send(&request, &ok("a"));
    proxy.advance(secs(10));
    proxy.reconfigure(config(64).replace("3600", "10")).unwrap();
    assert!(!is_hit(&proxy, &request));
}

#[test]
fn data_of_another_format_version_is_a_miss_and_is_written_over() {
    let (proxy, request) = (start(), Request::get("/a"));
    proxy.send(&request, &fresh("old"));
    for (key, mut value) in proxy.shared_data() {
        *value.last_mut().unwrap() += 1;
        proxy.set_shared_data(&key, &value);
    }
    proxy.restart_worker(0);
    assert_eq!(proxy.send(&request, &fresh("new")).text(), "new");
    assert_eq!(probe(&proxy, &request).text(), "new");
}

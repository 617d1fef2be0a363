//! A filter's JSON and a request. The JSON is refused, or else can serve the request.

use std::sync::Arc;

use redan_cache_core::{Config, Routes};
use serde_json::json;

use crate::input::{Message, joined, sections};
use crate::samples::RESPONSE;
use crate::shared::{Memory, START, fetch};
use crate::waf::{NoFiles, judge};

pub fn check(input: &[u8]) -> bool {
    let [json, request] = sections(input);
    let [request, response] = [request, RESPONSE].map(Message::new);
    let waf = redan_compiler::load(json).map(|loaded| {
        judge(&Arc::new(loaded.plan), &request, &response, 5);
    });
    let cache = Config::from_json(json).map(|config| {
        assert_eq!(Config::from_json(&config.to_json()).unwrap(), config);
        let routes = Routes::new(&config);
        let mut cache = Memory::default().worker(1, START).unwrap();
        cache.maintain(config.max_memory_mb, None, START);
        if let Some(log) = &config.purges {
            assert!(cache.catch_up(log, routes.key_rules()).is_some());
        }
        for _ in 0..2 {
            fetch(&mut cache, &routes, (&request, &response), START);
        }
    });
    waf.is_ok() || cache.is_ok()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let select = json!([
        {"hosts": ["*.test", "b.test"], "path": "/v1/{id}/{*rest}", "profile": "a"},
        {"route": "shop/*", "profile": "a"},
        {"metadata": {"filter": "f", "key": "k", "value": "v"}, "skip": true},
    ]);
    let routes = json!([{"name": "r", "profile": "a"}]);
    let exclusion = json!({"rule": ["deny-pattern"], "field": "json:a.*", "path": "/v1/{*rest}"});
    let limits = json!({"mode": "off", "block_status": 403, "max_body_mb": 0.5, "inspect_body_mb": 0.25,
        "max_fields": 9.0, "max_json_depth": 3, "max_json_string_kb": 1, "max_expansion_ratio": 9,
        "content_types": ["application/json"], "on_malformed_body": "block"});
    let checks = json!({"mode": "off", "deny_patterns": ["t[ae]+"], "exclusions": [exclusion],
        "entropy_check": true, "entropy_threshold": 5.5, "directives": "SecRuleEngine On"});
    let cached = json!({"default_ttl_secs": 60, "max_ttl_secs": 90, "max_object_kb": 1, "max_variants": 2,
        "heuristic_percent": 10, "key": {"keep_query": ["q"], "headers": ["x-a"], "cookies": ["c"]},
        "bypass": {"paths": ["/admin*"], "headers": ["x-b"]}});
    let purges = json!({"id": "a", "dropped": 1, "entries":
        [{"url": "https://a.test/b?c"}, {"prefix": "/a/"}, {"tag": "t"}, "all"]});
    let with_rules = crate::seclang::policy("off", "SecRule ARGS \"@rx a\" \"id:1,deny\"");
    let packed = redan_compiler::portable(&with_rules, &mut NoFiles).unwrap();
    let documents = [
        json!({"profiles": {"a": limits}, "select": select, "host_buffer_kb": 32, "max_buffered_mb": 9}),
        json!({"profiles": {"a": checks}, "select": select, "routes": routes, "hold_headers": true}),
        json!({"profiles": {"a": cached}, "select": select, "routes": routes, "max_memory_mb": 2}),
        json!({"purges": purges, "refresh_cluster": "c", "direct_replies": false}),
        json!(with_rules),
        json!(packed),
    ];
    let request =
        b":method: GET\n:scheme: http\n:authority: a.test.\n:path: /v1/%61/..;/b//c?q=tea\n\
        content-type: application/json\n\n{\"a\": [\"tea\"]}";
    Vec::from(documents.map(|json| joined(&[json.to_string().as_bytes(), request])))
}

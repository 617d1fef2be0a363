//! `redan explain` against a real Envoy, on the same bytes.

use redan_harness::http::Response;
use redan_harness::{Origin, raw};
use serde_json::Value;

use super::{INJECTION, json};
use crate::site;

const RULES: &str = r#"
SecRule ARGS "@rx (?:green|black) tea" "id:1,phase:2,deny,log,status:418,t:lowercase"
SecRule REQUEST_URI_RAW "@contains %7C" "id:2,phase:1,deny,log"
SecRule &REQUEST_HEADERS:X-Real-IP "@gt 0" "id:3,phase:1,deny,log"
SecRule REQUEST_HEADERS:Accept "@streq a,b" "id:4,phase:1,pass,log"
SecRule REQUEST_HEADERS_NAMES "@streq connection" "id:5,phase:1,deny,log"
"#;

fn get(target: &str, headers: &str) -> String {
    let host = if headers.contains("host:") {
        ""
    } else {
        "host: shop.test\r\n"
    };
    format!("GET {target} HTTP/1.1\r\n{host}{headers}\r\n")
}

fn post(target: &str, kind: &str, body: &str) -> String {
    let length = body.len();
    format!(
        "POST {target} HTTP/1.1\r\nhost: shop.test\r\ncontent-type: {kind}\r\ncontent-length: {length}\r\n\r\n{body}"
    )
}

fn requests() -> Vec<String> {
    let query = format!("?id={INJECTION}");
    let odd_paths = [
        "/open/%2e%2e/api/x",
        "/open//../api",
        "/API/",
        "/open\\..\\api",
        "/%61pi/x",
        "/api%2Fx",
        "/api;v=1/x",
        "/open/a%2Fb",
        "/open/%%34%31\"<>^`{}%7e",
        "/open/a%00",
        "/api/../../open/.",
        "/nowhere",
        "/try/a",
        "/users/7/",
    ];
    let mut all: Vec<_> = odd_paths
        .iter()
        .map(|path| get(&format!("{path}{query}"), ""))
        .collect();
    all.extend([
        get("/api/x?q=shoes", ""),
        get("/api/x?q=shoes", "cache-control: no-store\r\n"),
        get("/api/x", "cookie: a=1; b=<script>alert(1)</script>\r\n"),
        get(&format!("/open{query}"), "host: A.Strict.Test.:8080\r\n"),
        get("/open", "host: a.strict.test:1:2\r\n"),
        get(&format!("/open?{}", "a".repeat(8192)), ""),
        get("/closed", ""),
        get("/open", "").replace("GET", "TRACE"),
        get("/rules?q=GREEN+Tea", ""),
        get("/rules/a|b", ""),
        get("/rules", "x-real-ip: 1.2.3.4\r\nconnection: keep-alive\r\n"),
        get("/rules", "accept: a\r\naccept: b\r\n"),
        post(
            "/rules",
            "application/json",
            r#"{"a": [{"b": "black tea"}]}"#,
        ),
        post("/api/x", "application/json", r#"{"a": "fine"}"#),
        post("/api/x", "application/json", r#"{"a": "#),
        post("/api/x", "application/x-unknown", "a"),
        post("/api/x", "application/x-www-form-urlencoded", &query[1..]),
        post(
            "/api/excused",
            "application/x-www-form-urlencoded",
            &query[1..],
        ),
    ]);
    all
}

#[tokio::test]
async fn explain_gives_the_status_the_route_the_path_and_the_rules_that_envoy_does() {
    let origin = Origin::scripted(async |_| Response::new("ok".into())).await;
    let route =
        |path: &str, more: &str| format!("[[route]]\npath = '{path}'\nupstream = 'app'\n{more}\n");
    let config = [
        format!(
            "[access_log]\n[upstreams]\napp = '{}'\n[cache_profile.c]\n",
            origin.url()
        ),
        "[waf_profile.p]\nexclusions = [{ field = 'id', path = '/api/excused' }]\n".to_owned(),
        "[waf_profile.own]\nmode = 'off'\nrules = 'rules.conf'\n".to_owned(),
        route("/open/{*rest}", ""),
        route("/api/{*rest}", "waf_profile = 'p'\ncache_profile = 'c'"),
        route("/users/{id}", "waf_profile = 'p'"),
        route("/try/{*rest}", "waf_profile = 'p'\nwaf_shadow = true"),
        route("/rules/{*rest}", "waf_profile = 'own'"),
        route("/closed", "deny = ['127.0.0.0/8']"),
        route("/{*rest}", "hosts = ['*.strict.test']\nwaf_profile = 'p'"),
    ];
    let site = site(&config.concat());
    site.write("rules.conf", RULES);
    let redan = site.run().await;

    let mut verdicts = std::collections::BTreeSet::new();
    for request in requests() {
        redan.write("request.txt", &request);
        let told = json(
            &redan,
            "explain",
            &["--file", "request.txt", "--client", "127.0.0.1"],
        );
        let before = origin.count();
        let reply = raw(redan.http, &request).await;
        let context = format!("{request:.200}\n{told:#}\n{reply:?}");
        let verdict = told["verdict"].as_str().unwrap().to_owned();
        if matches!(verdict.as_str(), "pass" | "shadow") {
            assert_eq!(
                (reply.status, origin.count()),
                (200, before + 1),
                "{context}"
            );
            let sent = request.split([' ', '?']).nth(1).unwrap();
            let path = told["resolved_path"].as_str().unwrap_or(sent);
            assert_eq!(
                origin.last().target.split('?').next(),
                Some(path),
                "{context}"
            );
            let is_looked_up = reply
                .header("cache-status")
                .is_some_and(|status| status.contains("-miss"));
            assert_eq!(told["cache"]["may_serve"], is_looked_up, "{context}");
        } else {
            assert_eq!(told["status"], reply.status, "{context}");
            assert_eq!(origin.count(), before, "{context}");
        }
        if verdict != "refuse" {
            let id = reply.header("x-request-id").unwrap();
            let record = async |event: &str| {
                let is_it = |record: &Value| record["event"] == event && record["request_id"] == id;
                redan_harness::eventually(event, async || redan.audit().into_iter().find(is_it))
                    .await
            };
            let access = record("access").await;
            assert_eq!(told["route"], access["route"], "{context}");
            let rules: Vec<_> = told["matches"]
                .as_array()
                .unwrap()
                .iter()
                .map(|found| found["rule"].clone())
                .collect();
            assert_eq!(rules.is_empty(), access["waf"].is_null(), "{context}");
            if !rules.is_empty() {
                assert_eq!(
                    record("waf").await["rules"],
                    Value::from(rules),
                    "{context}"
                );
            }
        }
        verdicts.insert(verdict);
    }
    assert_eq!(
        Vec::from_iter(verdicts),
        ["block", "pass", "refuse", "shadow"]
    );
}

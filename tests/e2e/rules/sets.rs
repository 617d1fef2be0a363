//! Published rule sets, unchanged. Environment variables say where they are.

use redan_harness::{Origin, get, request, send};

use super::path_in;
use crate::{shared, single_route};

fn config(origin: &Origin, rules: &[String], more: &str) -> String {
    let route = single_route(origin);
    format!("{route}waf_profile = 'p'\n[waf_profile.p]\nmode = 'off'\nrules = {rules:?}\n{more}")
}

async fn expect_an_injection_to_be_blocked(rules: &[String]) {
    let origin = Origin::saying("ok").await;
    let redan = shared::run(&config(&origin, rules, "")).await;
    let headers = [
        ("host", "shop.test"),
        ("user-agent", "Mozilla/5.0"),
        ("accept", "*/*"),
        ("content-type", "application/json"),
    ];
    let post = async |json| send(redan.http, request("POST", "/", &headers, json)).await;
    assert_eq!(post(r#"{"q": "red shoes"}"#).await.status, 200);
    let blocked = post(r#"{"q": "1' UNION SELECT password FROM users--"}"#).await;
    assert_eq!((blocked.status, origin.count()), (403, 1));
    let id = blocked.header("x-request-id").unwrap();
    let rules = redan.audit_with(id).await["rules"].to_string();
    assert!(
        rules.contains("942100") && rules.contains("949110"),
        "{rules}"
    );
}

#[tokio::test]
async fn crs_4_blocks_an_injection() {
    if let Some(crs) = path_in("REDAN_CRS_DIR") {
        let rules = ["crs-setup.conf.example", "rules/*.conf"].map(|name| format!("{crs}/{name}"));
        expect_an_injection_to_be_blocked(&rules).await;
    }
}

#[tokio::test]
async fn debians_crs_3_blocks_an_injection() {
    if let Some(crs) = path_in("REDAN_DEBIAN_CRS_DIR") {
        expect_an_injection_to_be_blocked(&[format!("{crs}/owasp-crs.load")]).await;
    }
}

#[tokio::test]
async fn the_recommended_configuration_detects_and_blocks_once_it_is_switched_on() {
    let Some(file) = path_in("REDAN_MODSECURITY_CONF") else {
        return;
    };
    let (origin, rules) = (Origin::saying("ok").await, [file]);
    let json = [("content-type", "application/json")];
    for (more, status) in [("", 200), ("directives = ['SecRuleEngine On']", 400)] {
        let redan = shared::run(&config(&origin, &rules, more)).await;
        assert_eq!(get(redan.http, "/").await.status, 200);
        let reply = send(redan.http, request("POST", "/", &json, "{\"a\": ")).await;
        assert_eq!(reply.status, status);
        redan.audit_with("\"200002\"").await;
    }
}

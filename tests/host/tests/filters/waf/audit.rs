//! What a finding leaves in the reply, the log and the metrics.

use redan_host::Request;
use serde_json::json;

use super::{ATTACK, FORM, JSON, post, records, send, status, waf};

#[test]
fn a_block_has_one_record_and_a_reply_that_echoes_nothing() {
    let proxy = waf(json!({ "block_status": 403 }));
    let request = Request::get("/shop?q=%27+or+1%3D1--")
        .set_header("x-request-id", "id-1")
        .property("source.address", "[2001:db8::7]:443");
    let outcome = send(&proxy, &request);
    assert_eq!(outcome.status(), 403);
    assert_eq!(
        outcome.text(),
        "{\"error\":\"request blocked\",\"request_id\":\"id-1\"}\n"
    );

    let version = format!("{:012x}", proxy.metric("redan_waf_policy_version"));
    let [record] = records(&proxy).try_into().unwrap();
    let expected = json!({
        "event": "waf", "request_id": "id-1", "client": "2001:db8::7", "method": "GET",
        "path": "/shop", "route": "default", "profile": "p", "action": "block", "status": 403,
        "field": "query:q", "policy_version": version,
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&record[key], value, "{key}");
    }
    assert_eq!(record["rules"][0], "sql-condition");
    assert_eq!(record["matches"][0]["detail"], "' or 1=1");
}

#[test]
fn shadow_mode_logs_and_counts_the_same_and_never_blocks() {
    let requests = [
        Request::get("/?q=%3Cscript%3Ex()"),
        post(JSON, json!([ATTACK]).to_string()).chunked(4),
        post("text/plain", "x".repeat(3000)).chunked(500),
        post("application", "x"),
        post(JSON, "[1]"),
    ];
    let run = |route: &str, action: &str| {
        let proxy = waf(json!({ "max_body_mb": 0.001 }));
        let outcomes = requests
            .clone()
            .map(|request| send(&proxy, &request.route(route)));
        let found = records(&proxy)
            .into_iter()
            .map(|r| (r["status"].clone(), r["matches"].clone()));
        let counts = proxy
            .metrics()
            .into_iter()
            .map(|(name, n)| (name.replace(action, ""), n));
        let passed = outcomes.iter().filter(|o| o.upstream.is_complete()).count();
        (
            passed,
            found.collect::<Vec<_>>(),
            counts.collect::<Vec<_>>(),
        )
    };
    let (blocking, shadow) = (run("default", "block"), run("shadow", "shadow"));
    assert_eq!((blocking.0, shadow.0, shadow.1.len()), (1, 5, 4));
    assert_eq!((blocking.1, blocking.2), (shadow.1, shadow.2));
}

#[test]
fn secrets_reach_no_record() {
    let proxy = waf(json!({ "deny_patterns": ["hunter2-denied"] }));
    let secret = "hunter2' or 1=1--";
    for request in [
        post(JSON, json!({ "user": { "password": secret } }).to_string()),
        post(
            JSON,
            json!({ "data": json!({ "token": secret }).to_string() }).to_string(),
        ),
        post(FORM, "pw=hunter2%27--"),
        post(
            FORM,
            json!({ "password": "hunter2", "q": ATTACK }).to_string(),
        ),
        post("text/plain", secret),
        Request::get("/?api_key=hunter2&q=%27+or+1%3D1--"),
        Request::get("/?u=http://me:hunter2@10.0.0.1/"),
        Request::get("/?q=hunter2-denied"),
        Request::get("/").header("cookie", format!("s={secret}")),
        Request::get("/").header("authorization", format!("Bearer {secret}")),
        Request::get("/").header("referer", format!("https://a.test/?token={secret}")),
        Request::get("/reset/hunter2hunter2hunter2?q=%27+or+1%3D1--"),
    ] {
        assert_eq!(status(&proxy, &request), 400);
        let record = records(&proxy).remove(0).to_string();
        assert!(!record.contains("hunter2"), "{record}");
    }
}

#[test]
fn client_text_stays_text() {
    let proxy = waf(json!({}));
    let request =
        Request::get("/?a%0A%1B%C2%9B%22%FF=%3Cscript%3Ex()").set_header("x-request-id", "\"><b>");
    assert!(!send(&proxy, &request).text().contains("<b>"));
    let line = proxy.take_logs().remove(0).text;
    assert!(!line.contains(char::is_control), "{line}");
    assert!(serde_json::from_str::<serde_json::Value>(&line).is_ok());
}

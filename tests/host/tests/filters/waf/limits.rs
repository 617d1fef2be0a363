//! Sizes, and what happens past them.

use redan_host::Request;
use serde_json::json;

use super::{ATTACK, JSON, policy, post, records, send, start, status, waf};

const KIB: f64 = 1.0 / 1024.0;

#[test]
fn the_size_gate_is_exact_with_and_without_a_declared_length() {
    let proxy = waf(json!({ "max_body_mb": 4.0 * KIB }));
    for (size, expected) in [(4095, 200), (4096, 200), (4097, 413)] {
        let request = post("text/plain", "x".repeat(size)).chunked(1000);
        assert_eq!(status(&proxy, &request), expected);
        assert_eq!(
            status(&proxy, &request.header("content-length", size.to_string())),
            expected
        );
    }
}

#[test]
fn a_declared_length_is_refused_before_its_body_is_sent() {
    let proxy = waf(json!({}));
    let request = Request::new("PUT", "/").header("content-length", "99999999999");
    assert_eq!(proxy.open(&request.unfinished()).outcome().status(), 413);
}

#[test]
fn json_cut_at_the_inspection_limit_is_truncated_not_malformed() {
    let proxy = waf(json!({ "inspect_body_mb": KIB }));
    let body = |first: &str| json!([first, "x".repeat(5000)]).to_string();
    assert_eq!(status(&proxy, &post(JSON, body(ATTACK)).chunked(700)), 400);
    records(&proxy);

    let outcome = send(&proxy, &post(JSON, body("fine")).chunked(700));
    assert_eq!(outcome.upstream.body, body("fine").as_bytes());
    assert_eq!(outcome.upstream.headers_at, Some(2));
    let record = records(&proxy).remove(0);
    assert_eq!(
        (&record["rules"], &record["action"]),
        (&json!(["body-truncated"]), &json!("allow"))
    );
}

#[test]
fn the_size_gate_holds_after_the_inspected_part_has_left() {
    let proxy = waf(json!({ "inspect_body_mb": KIB, "max_body_mb": 4.0 * KIB }));
    let outcome = send(&proxy, &post("text/plain", "x".repeat(5000)).chunked(700));
    assert_eq!(outcome.status(), 413);
    assert!(!outcome.upstream.is_complete());
}

#[test]
fn an_image_streams_and_text_that_claims_to_be_one_does_not() {
    let proxy = waf(json!({}));
    let image = [&b"\x89PNG\r\n\x1a\n"[..], &[7; 3000]].concat();
    let outcome = send(&proxy, &post("image/png", &image).chunked(1000));
    assert_eq!(
        (outcome.upstream.headers_at, outcome.upstream.body),
        (Some(1), image)
    );
    let claim = " ".repeat(3000) + &json!({ "q": ATTACK }).to_string();
    assert_eq!(status(&proxy, &post("image/png", claim).chunked(1000)), 400);
}

#[test]
fn json_limits_refuse_only_what_is_past_them() {
    let proxy = waf(json!({ "max_json_depth": 3, "max_json_string_kb": 1, "max_fields": 10 }));
    for (body, expected) in [
        (json!([[[1]]]), 200),
        (json!([[[[1]]]]), 400),
        (json!(["x".repeat(1024)]), 200),
        (json!(["x".repeat(1025)]), 400),
        (json!(vec![0; 9]), 200),
        (json!(vec![0; 10]), 413),
    ] {
        assert_eq!(
            status(&proxy, &post(JSON, body.to_string())),
            expected,
            "{body}"
        );
    }
}

#[test]
fn slow_bodies_share_a_budget_and_give_it_back() {
    for (action, expected) in [("block", 503), ("allow", 200)] {
        let mut policy = policy(json!({ "on_overload": action }));
        policy["max_buffered_mb"] = json!(10.0 * KIB);
        let proxy = start(&policy);
        // The warning about so small a budget.
        proxy.take_logs();
        let slow = post("text/plain", "x".repeat(4096)).unfinished();
        let waiting = [proxy.open(&slow), proxy.open(&slow)];
        for stream in &waiting {
            assert!(stream.request_body(&slow).outcome().upstream.saw_nothing());
        }
        let another = post("text/plain", "x".repeat(8192)).chunked(4096);
        assert_eq!(status(&proxy, &another), expected);
        assert_eq!(records(&proxy)[0]["rules"][0], "overload");

        drop(waiting);
        assert_eq!(status(&proxy, &another), 200);
        assert!(records(&proxy).is_empty());
    }
}

#[test]
fn a_body_that_trickles_gives_way_when_the_budget_is_scarce() {
    let mut policy = policy(json!({}));
    policy["max_buffered_mb"] = json!(10.0 * KIB);
    let proxy = start(&policy);
    let slow = post("text/plain", "x".repeat(6000)).unfinished();
    let stream = proxy.open(&slow);
    stream.request_body(&slow);
    proxy.advance(std::time::Duration::from_secs(30));
    assert!(stream.request_chunk("x").outcome().client.saw_nothing());
    proxy.advance(std::time::Duration::from_secs(1));
    assert_eq!(stream.request_chunk("x").outcome().status(), 503);
}

//! The learned score, on its way to the upstream.

use super::*;

const SCORE: &str = "x-redan-anomaly";
/// `redan learn` wrote it from 100 requests like those of `order`, with numbers for `id`. It is format 1,
/// so never write it again.
const MODEL: &str = include_str!("orders.model");

fn scoring(profile: Value) -> Value {
    let mut policy = policy(profile);
    policy["profiles"]["p"]["model"] = json!("orders.model");
    policy["files"] = json!({"orders.model": MODEL});
    policy["select"] = json!([{"route": "off", "skip": true}]);
    policy
}

fn order(id: &str) -> Request {
    post(
        JSON,
        json!({"items": [{"id": 1, "note": "two (2) mugs!"}, {"id": id}]}).to_string(),
    )
}

fn score(proxy: &Proxy, request: &Request) -> Option<u8> {
    let outcome = send(proxy, request);
    assert!(outcome.upstream.is_complete() && outcome.upstream.headers.all(SCORE).len() < 2);
    outcome
        .upstream
        .headers
        .get(SCORE)
        .map(|text| text.parse().unwrap())
}

#[test]
fn a_body_gets_one_score_however_it_is_cut() {
    let rules_alone = json!({"mode": "off", "directives": "SecRequestBodyAccess Off"});
    for profile in [json!({}), rules_alone] {
        let proxy = start(&scoring(profile));
        let [usual, odd] = ["42", "4)|x^("].map(|id| score(&proxy, &order(id)).unwrap());
        assert!(usual < 10 && odd > 50, "{usual} {odd}");
        for request in order("4)|x^(").splits() {
            assert_eq!(score(&proxy, &request), Some(odd));
        }
    }
}

#[test]
fn no_score_is_a_clients_own_or_that_of_the_head_alone() {
    let forging = |request: Request| request.header(SCORE, "0").header("x_redan.anomaly", "0");
    let mut policy = scoring(json!({}));
    let proxy = start(&policy);
    assert!(score(&proxy, &forging(order("4)|x^("))) > Some(50));
    for route in ["off", "unscored"] {
        let seen = send(&proxy, &forging(order("1").route(route)))
            .upstream
            .headers;
        assert_eq!([seen.get(SCORE), seen.get("x_redan.anomaly")], [None; 2]);
    }
    let too_long = order("1")
        .route("shadow")
        .set_header("content-length", "99999999");
    let seen = send(&proxy, &too_long.unfinished()).upstream;
    assert!(!seen.saw_nothing() && seen.headers.get(SCORE).is_none());
    policy["host_buffer_kb"] = json!(32);
    let padded = order(&format!("4)|x^({}", "1".repeat(40 << 10)));
    assert_eq!(score(&start(&policy), &forging(padded.chunked(4096))), None);
}

#[test]
fn a_rule_blocks_by_a_score_that_the_body_raises() {
    let rule = json!({"name": "odd", "when": {"anomaly_above": 50}, "action": "block"});
    let proxy = start(&scoring(json!({"custom_rules": [rule]})));
    assert_eq!(status(&proxy, &order("42")), 200);
    let outcome = send(&proxy, &order("4)|x^("));
    assert!(outcome.status() == 400 && outcome.upstream.saw_nothing());
    assert_eq!(records(&proxy)[0]["anomaly"]["field"], "json:items.1.id");
    assert_eq!(
        proxy.metric("redan_waf_anomaly_scores_total.profile.p.band.0"),
        1
    );
}

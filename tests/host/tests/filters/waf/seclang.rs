//! SecLang rules in the module, from text in its JSON configuration.

use redan_host::{Proxy, Request, Response};
use serde_json::json;

use super::bodies::compress;
use super::{Dice, JSON, policy, post, records, send, status, waf};

fn rules(text: &str) -> Proxy {
    waf(json!({ "mode": "off", "directives": text }))
}

#[test]
fn phase_two_runs_before_the_upstream_sees_anything_with_a_body_or_without() {
    let proxy = rules("SecRule ARGS bad id:1,phase:2,deny");
    let upgrade = Request::get("/?a=bad")
        .header("connection", "upgrade")
        .header("upgrade", "websocket");
    let mut requests = post(JSON, r#"{"a":"bad"}"#).splits();
    requests.extend([
        Request::get("/?a=bad"),
        Request::post("/?a=bad", "").chunks([""]),
        upgrade.unfinished(),
    ]);
    for request in requests {
        let outcome = send(&proxy, &request);
        assert_eq!(outcome.status(), 403);
        assert!(outcome.upstream.saw_nothing());
    }
}

#[test]
fn a_response_is_judged_the_same_at_every_split_and_events_are_not_held() {
    let proxy = rules("SecResponseBodyAccess On\nSecRule RESPONSE_BODY secret id:1,phase:4,deny");
    let typed = |body: &str, media: &str| Response::ok(body).header("content-type", media);
    for (body, expected) in [("a secret", 403), ("a report", 200)] {
        for response in typed(body, "text/html").splits() {
            let outcome = proxy.send(&Request::get("/"), &response);
            assert_eq!(
                (outcome.status(), outcome.text() == body),
                (expected, expected == 200)
            );
        }
    }
    let stream = proxy.open(&Request::get("/"));
    stream.respond(&typed("data: 1\n\n", "text/event-stream").unfinished());
    assert_eq!(stream.outcome().text(), "data: 1\n\n");
}

fn page(coding: &str, bytes: impl AsRef<[u8]>) -> Response {
    let response = Response::ok(bytes).header("content-type", "text/html");
    response.header("content-encoding", coding)
}

const LEAK_RULE: &str =
    "SecResponseBodyAccess On\nSecRule RESPONSE_BODY a.secret id:1,phase:4,deny";

#[test]
fn a_compressed_response_gets_the_verdict_of_the_plain_one() {
    let proxy = rules(LEAK_RULE);
    let status = |response| proxy.send(&Request::get("/"), &response).status();
    for coding in ["gzip", "br", "zstd"] {
        for (end, expected) in [("a secret", 403), ("a report", 200)] {
            let text = "a word ".repeat(100_000) + end;
            assert_eq!(
                status(page(coding, compress(coding, text.as_bytes()))),
                expected,
                "{coding}"
            );
        }
    }
    let skipped = b"\x50\x2a\x4d\x18\x01\0\0\0x".to_vec();
    let frames = [
        compress("zstd", b"a sec"),
        skipped,
        compress("zstd", b"ret"),
    ];
    assert_eq!(status(page("zstd", frames.concat())), 403);
}

#[test]
fn a_response_that_rules_cannot_read_is_refused() {
    let proxy = rules(&format!("{LEAK_RULE}\nSecResponseBodyLimit 1000"));
    for (response, expected) in [
        (page("dcb", b"\xffDCB\x01\x02"), "response-encoding"),
        (
            page("gzip", &compress("gzip", b"a report")[..15]),
            "response-encoding",
        ),
        (
            page("gzip", compress("gzip", &[b' '; 1001])),
            "response-size",
        ),
        (
            page("zstd", compress("zstd", &[b' '; 900_000])),
            "response-size",
        ),
    ] {
        assert_eq!(proxy.send(&Request::get("/"), &response).status(), 500);
        assert_eq!(records(&proxy)[0]["rules"], json!([expected]));
    }
    for (text, expected) in [("a secret", 403), ("a report", 200)] {
        assert_eq!(
            proxy
                .send(&Request::get("/"), &page("UTF-8", text))
                .status(),
            expected
        );
    }
}

#[test]
fn the_start_of_a_response_that_is_read_in_part_is_inflated() {
    let proxy = rules(&format!(
        "{LEAK_RULE}\nSecResponseBodyLimit 200000\nSecResponseBodyLimitAction ProcessPartial"
    ));
    let mut dice = Dice(1);
    let noise = String::from_iter((0..600_000).map(|_| char::from(b'0' + dice.below(64) as u8)));
    for coding in ["gzip", "zstd"] {
        for (start, expected) in [("a secret", 403), ("a report", 200)] {
            let response = page(
                coding,
                compress(coding, [start, &noise].concat().as_bytes()),
            );
            assert_eq!(
                proxy.send(&Request::get("/"), &response).status(),
                expected,
                "{coding}"
            );
        }
    }
}

#[test]
fn each_message_of_a_stream_gets_its_own_score() {
    let proxy = rules("SecRule ARGS odd id:1,setvar:tx.n=+1\nSecRule TX:n \"@ge 2\" id:2,deny");
    let call = |body: &[u8]| send(&proxy, &post("application/grpc", body));
    assert!(
        call(&b"\0\0\0\0\x05\x0a\x03odd".repeat(3))
            .upstream
            .is_complete()
    );
    assert_eq!(
        call(b"\0\0\0\0\x0a\x0a\x03odd\x0a\x03odd").header("grpc-status"),
        Some("7")
    );
}

#[test]
fn one_record_holds_the_findings_of_all_phases() {
    let proxy = rules(
        "SecRule ARGS a id:1,phase:1\nSecRule RESPONSE_STATUS 200 id:3,phase:3\nSecAction id:5,phase:5",
    );
    assert_eq!(status(&proxy, &Request::get("/?q=a")), 200);
    let [record] = records(&proxy).try_into().unwrap();
    assert_eq!(
        (&record["rules"], &record["action"]),
        (&json!(["1", "3", "5"]), &json!("allow"))
    );
}

#[test]
fn a_redirect_cannot_be_made_to_add_a_header() {
    let proxy = rules("SecRule ARGS:to . id:1,redirect:/login?next=%{MATCHED_VAR}");
    let outcome = send(&proxy, &Request::get("/?to=a%0D%0Ab:+c"));
    assert_eq!(
        (outcome.status(), outcome.header("location")),
        (302, Some("/login?next=a%0D%0Ab:%20c"))
    );
}

#[test]
fn workers_share_collections_across_a_reload() {
    let counting = |limit: u32| {
        let text = format!(
            "SecAction id:1,nolog,initcol:ip=%{{REMOTE_ADDR}},setvar:ip.n=+1\nSecRule IP:n \"@gt {limit}\" id:2,deny"
        );
        policy(json!({ "mode": "off", "directives": text })).to_string()
    };
    let proxy = Proxy::builder(redan_modules::WAF)
        .hold_headers()
        .workers(2)
        .start(counting(9))
        .unwrap();
    let from = |worker| status(&proxy, &Request::get("/").worker(worker));
    assert_eq!([from(0), from(1)], [200, 200]);
    proxy.reconfigure(counting(3)).unwrap();
    assert_eq!([from(0), from(1)], [200, 403]);
}

#[test]
fn headers_that_go_ahead_of_a_body_have_passed_phase_two_without_a_trace() {
    let text = "SecRequestBodyAccess On
        SecAction id:1,phase:1,nolog,initcol:ip=%{REMOTE_ADDR}
        SecAction id:2,phase:2,nolog,setvar:ip.seen=+1
        SecRule IP:seen \"@gt 3\" id:3,phase:2,deny,status:429
        SecRule ARGS bad id:4,phase:2,deny
        SecRule REQUEST_FILENAME /form id:5,phase:2,deny,status:418,chain
            SecRule &ARGS:token \"@eq 0\"";
    let config = json!({"profiles": {"default": {"mode": "off", "directives": text}}});
    let proxy = Proxy::builder(redan_modules::WAF)
        .start(config.to_string())
        .unwrap();
    let form = |path, body| {
        Request::post(path, body).header("content-type", "application/x-www-form-urlencoded")
    };
    let stalled = send(&proxy, &form("/?a=bad", "x=1").unfinished());
    assert!(stalled.status() == 403 && stalled.upstream.saw_nothing());
    assert_eq!(status(&proxy, &form("/form", "token=1")), 200);
    assert_eq!(status(&proxy, &form("/form", "other=1")), 418);
    assert_eq!(status(&proxy, &form("/form", "token=1")), 429);
}

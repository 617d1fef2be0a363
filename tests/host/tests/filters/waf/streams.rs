//! gRPC and WebSocket flow, and claiming to be them switches nothing off.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use redan_host::{Proxy, Request, Response};
use serde_json::json;

use super::{ATTACK, JSON, post, send, status, waf};

const GRPC: &str = "application/grpc";

/// A framed message with one string.
fn message(text: &str) -> Vec<u8> {
    let len = text.len() as u8;
    [&[0, 0, 0, 0, len + 2, 0x0a, len], text.as_bytes()].concat()
}

#[test]
fn each_grpc_message_passes_as_it_comes_until_one_is_blocked() {
    let proxy = waf(json!({}));
    let stream = proxy.open(
        &Request::new("POST", "/a.B/C")
            .property("request.protocol", "HTTP/2")
            .header("content-type", GRPC)
            .unfinished(),
    );
    assert_eq!(stream.outcome().upstream.headers_at, Some(0));
    assert_eq!(
        stream
            .request_chunk(message("hello"))
            .outcome()
            .upstream
            .body,
        message("hello")
    );
    let outcome = stream.request_chunk(message(ATTACK)).outcome();
    assert_eq!(outcome.header("grpc-status"), Some("7"));
    assert_eq!(outcome.upstream.body, message("hello"));
}

#[test]
fn no_split_completes_a_blocked_message() {
    let proxy = waf(json!({}));
    let body = [message("hello"), message(ATTACK)].concat();
    for request in post(GRPC, &body).splits() {
        let outcome = send(&proxy, &request);
        assert_eq!(outcome.header("grpc-status"), Some("7"));
        assert!(outcome.upstream.body.len() < body.len());
    }
}

#[test]
fn a_body_that_only_claims_to_be_grpc_is_blocked_even_where_malformed_bodies_pass() {
    let proxy = waf(json!({ "on_malformed_body": "allow" }));
    for request in post(GRPC, json!({ "q": ATTACK }).to_string()).splits() {
        let outcome = send(&proxy, &request);
        assert_eq!(outcome.header("grpc-status"), Some("7"));
        assert!(!outcome.upstream.is_complete());
    }
}

#[test]
fn what_follows_a_broken_frame_is_read_wherever_the_stream_is_cut() {
    let proxy = waf(json!({ "on_malformed_body": "allow" }));
    let body = [&message("hello")[..], b"x ", ATTACK.as_bytes()].concat();
    for request in post(GRPC, &body).splits() {
        let outcome = send(&proxy, &request);
        assert_eq!(outcome.header("grpc-status"), Some("7"));
        assert!(outcome.upstream.body.len() < body.len());
    }
}

#[test]
fn a_stream_with_two_content_types_is_refused_wherever_it_is_cut() {
    let proxy = waf(json!({}));
    let twice = post(GRPC, message("hello")).header("content-type", GRPC);
    for request in twice.splits() {
        let outcome = send(&proxy, &request);
        assert!(
            outcome
                .header("grpc-status")
                .is_some_and(|status| status != "0")
        );
        assert!(outcome.upstream.body.is_empty());
    }
}

fn upgrade(request: Request) -> Request {
    request
        .header("connection", "keep-alive, Upgrade")
        .header("upgrade", "websocket")
}

#[test]
fn a_websocket_is_judged_on_its_handshake_and_then_flows() {
    let proxy = waf(json!({ "max_body_mb": 0.000_001 }));
    let stream = proxy.open(&upgrade(Request::get("/chat")).unfinished());
    stream.response_headers(&Response::new(101).unfinished());
    assert_eq!(
        stream.request_chunk("frame").outcome().upstream.body,
        b"frame"
    );
    let hostile = upgrade(Request::get("/chat?q=%3Cscript%3Ex()")).unfinished();
    assert_eq!(proxy.open(&hostile).outcome().status(), 400);
}

#[test]
fn claiming_an_upgrade_or_an_event_stream_hides_no_body() {
    let proxy = waf(json!({}));
    let hostile = || post(JSON, json!([ATTACK]).to_string()).chunked(3);
    assert_eq!(status(&proxy, &upgrade(hostile())), 400);
    assert_eq!(
        status(&proxy, &hostile().header("accept", "text/event-stream")),
        400
    );
}

#[test]
fn the_declared_length_of_an_upgrade_does_not_end_its_inspection() {
    let proxy = Proxy::builder(redan_modules::WAF).start("").unwrap();
    for declared in [["", ""], ["a=", "1"]] {
        let request = upgrade(Request::get("/chat"))
            .header("content-type", "application/x-www-form-urlencoded")
            .header("content-length", declared.concat().len().to_string());
        let stream = proxy.open(&request.unfinished());
        for chunk in declared {
            stream.request_chunk(chunk);
        }
        let outcome = stream.end_request(format!("&q={ATTACK}")).outcome();
        assert!(
            outcome.status() == 400 && outcome.upstream.body.is_empty(),
            "{declared:?}"
        );
    }
}

#[test]
fn a_compressed_message_is_read_by_its_protocols_own_header_or_refused() {
    let proxy = waf(json!({}));
    let compressed = |text: &str| {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
        gzip.write_all(json!({ "q": text.repeat(3) }).to_string().as_bytes())
            .unwrap();
        let bytes = gzip.finish().unwrap();
        [&[1, 0, 0, 0, bytes.len() as u8], &bytes[..]].concat()
    };
    let connect =
        |text, header| post("application/connect+json", compressed(text)).header(header, "gzip");
    assert_eq!(
        status(&proxy, &connect("tea", "connect-content-encoding")),
        200
    );
    assert_eq!(
        status(&proxy, &connect(ATTACK, "connect-content-encoding")),
        400
    );
    assert_eq!(status(&proxy, &connect(ATTACK, "grpc-encoding")), 415);
}

#[test]
fn grpc_web_text_is_decoded_wherever_its_padding_stands() {
    let proxy = waf(json!({}));
    let passes = |body: &str| {
        let outcome = send(&proxy, &post("application/grpc-web-text", body));
        outcome.upstream.body == body.as_bytes()
    };
    // The messages of `tea` and of the attack.
    let (tea, attack) = ("AAAAAAUKA3RlYQ==", "AAAAAAwKCicgb3IgMT0xLS0=");
    assert!(passes(&tea.repeat(2)));
    assert!(!passes(attack) && !passes(&[tea, attack].concat()) && !passes(ATTACK));
}

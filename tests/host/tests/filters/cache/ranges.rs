//! Ranges and preconditions against a stored whole: RFC 9110, 13 and 14.

use super::*;

const BEFORE: &str = "Sun, 30 Nov 2025 00:00:00 GMT";
const MODIFIED: &str = "Mon, 01 Dec 2025 00:00:00 GMT";
const DIGITS: &str = "0123456789";

fn warm(etag: &str) -> Proxy {
    let proxy = start();
    let response = fresh(DIGITS)
        .header("content-length", "10")
        .header("etag", etag);
    proxy.send(
        &Request::get("/a"),
        &response.header("last-modified", MODIFIED),
    );
    proxy
}

fn range(value: &str) -> Request {
    Request::get("/a").header("range", value)
}

#[test]
fn a_range_is_cut_from_the_stored_body() {
    let proxy = warm("\"1\"");
    for (asked, body, span) in [
        ("bytes=0-0", "0", "0-0"),
        ("bytes=2-4", "234", "2-4"),
        ("Bytes=7-", "789", "7-9"),
        ("bytes=-2", "89", "8-9"),
        ("bytes=-99", DIGITS, "0-9"),
        ("bytes=8-99999999999999999999999", "89", "8-9"),
    ] {
        let hit = probe(&proxy, &range(asked).worker(1));
        assert_eq!((hit.status(), &*hit.text()), (206, body), "{asked}");
        assert_eq!(
            hit.header("content-range"),
            Some(&*format!("bytes {span}/10"))
        );
        assert_eq!(hit.header("content-length"), Some(&*body.len().to_string()));
        assert_eq!(hit.header("etag"), Some("\"1\""));
    }
    assert_eq!(probe(&proxy, &Request::get("/a").worker(1)).text(), DIGITS);
}

#[test]
fn a_range_past_the_end_gets_416() {
    let proxy = warm("\"1\"");
    for asked in ["bytes=10-", "bytes=10-20", "bytes=-0"] {
        let refusal = probe(&proxy, &range(asked));
        assert_eq!(refusal.status(), 416, "{asked}");
        assert_eq!(refusal.header("content-range"), Some("bytes */10"));
    }
}

#[test]
fn a_range_that_does_not_apply_is_ignored() {
    let proxy = warm("\"1\"");
    for asked in ["bytes=4-2", "bytes=", "bytes=a-b", "lines=0-1"] {
        let hit = probe(&proxy, &range(asked));
        assert_eq!((hit.status(), &*hit.text()), (200, DIGITS), "{asked}");
    }
    let head = Request::new("HEAD", "/a").header("range", "bytes=0-1");
    assert_eq!(probe(&proxy, &head).status(), 200);
    proxy.send(
        &Request::get("/gone"),
        &fresh("gone").set_header(":status", "404"),
    );
    let hit = probe(&proxy, &Request::get("/gone").header("range", "bytes=0-1"));
    assert_eq!((hit.status(), &*hit.text()), (404, "gone"));
}

#[test]
fn if_range_needs_a_strong_match() {
    for (stored, condition, expected) in [
        ("\"1\"", "\"1\"", "01"),
        ("\"1\"", MODIFIED, "01"),
        ("\"1\"", "\"2\"", DIGITS),
        ("\"1\"", "W/\"1\"", DIGITS),
        ("W/\"1\"", "W/\"1\"", DIGITS),
        ("\"1\"", BEFORE, DIGITS),
    ] {
        let hit = probe(
            &warm(stored),
            &range("bytes=0-1").header("if-range", condition),
        );
        assert_eq!(hit.text(), expected, "{stored} {condition}");
    }
}

#[test]
fn a_matching_validator_comes_before_the_range() {
    let hit = probe(
        &warm("\"1\""),
        &range("bytes=0-1").header("if-none-match", "\"1\""),
    );
    assert_eq!((hit.status(), &*hit.text()), (304, ""));
    assert_eq!(hit.header("content-range"), None);
}

#[test]
fn a_cold_range_is_never_stored_as_the_whole() {
    let proxy = start();
    let part = fresh("01")
        .set_header(":status", "206")
        .header("content-range", "bytes 0-1/10");
    let miss = proxy.send(&range("bytes=0-1"), &part);
    assert_eq!(miss.upstream.headers.get("range"), Some("bytes=0-1"));
    assert_eq!((miss.status(), &*miss.text()), (206, "01"));
    assert_eq!(
        proxy.send(&Request::get("/a"), &fresh(DIGITS)).text(),
        DIGITS
    );
}

#[test]
fn an_answer_to_one_clients_condition_is_not_stored_for_all() {
    for (name, value, code) in [
        ("range", "bytes=99-", "416"),
        ("if-match", "\"0\"", "412"),
        ("if-unmodified-since", BEFORE, "412"),
        ("if-none-match", "\"1\"", "304"),
    ] {
        let proxy = start();
        let request = Request::get("/a").header(name, value);
        proxy.send(&request, &fresh("").set_header(":status", code));
        assert!(!is_hit(&proxy, &Request::get("/a")), "{name}");
    }
}

#[test]
fn conditions_do_not_apply_to_a_stored_error() {
    let proxy = start();
    let missing = fresh("gone")
        .set_header(":status", "404")
        .header("etag", "\"1\"");
    proxy.send(&Request::get("/a"), &missing);
    for tag in ["\"1\"", "*"] {
        let request = Request::get("/a").header("if-none-match", tag);
        assert_eq!(probe(&proxy, &request).status(), 404);
    }
}

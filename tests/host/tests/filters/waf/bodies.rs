//! Every part of a request is inspected, however it is framed.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
use redan_host::{Proxy, Request};
use serde_json::json;

use super::{ATTACK, FORM, JSON, post, records, send, status, waf};

/// A body of each format around `value`.
fn bodies(value: &str) -> Vec<(&'static str, String)> {
    let part = format!("--b\r\nContent-Disposition: form-data; name=q\r\n\r\n{value}\r\n--b--\r\n");
    vec![
        (
            FORM,
            format!("a=1&q={}", value.replace('=', "%3D").replace(' ', "+")),
        ),
        (JSON, json!({ "a": 1, "q": [value] }).to_string()),
        ("multipart/form-data; boundary=b", part),
        (
            "text/xml",
            format!("<a><q>{}</q></a>", value.replace('\'', "&apos;")),
        ),
        ("text/plain", value.to_owned()),
        (
            "application/octet-stream",
            json!({ "q": value }).to_string(),
        ),
    ]
}

#[test]
fn the_verdict_is_the_same_at_every_chunk_split_and_with_trailers() {
    let proxy = waf(json!({}));
    for (content_type, body) in bodies(ATTACK) {
        for request in post(content_type, &body).splits() {
            let outcome = send(&proxy, &request);
            assert_eq!(outcome.status(), 400, "{body}");
            assert!(outcome.upstream.saw_nothing());
        }
    }
    for (content_type, body) in bodies("O'Reilly: select a size") {
        for request in post(content_type, &body).splits() {
            let outcome = send(&proxy, &request);
            assert_eq!(outcome.status(), 200, "{body}");
            assert_eq!(outcome.upstream.body, body.as_bytes());
        }
    }
}

#[test]
fn where_headers_cannot_be_held_the_upstream_gets_no_byte_of_a_blocked_body() {
    let proxy = Proxy::builder(redan_modules::WAF).start("").unwrap();
    for request in post(JSON, json!([ATTACK]).to_string()).splits() {
        let outcome = send(&proxy, &request);
        assert_eq!(outcome.status(), 400);
        assert!(outcome.upstream.body.is_empty() && !outcome.upstream.is_complete());
    }
    assert_eq!(status(&proxy, &post(JSON, "[1]").chunked(1)), 200);
}

#[test]
fn names_and_values_are_inspected_everywhere_and_for_every_method() {
    let proxy = waf(json!({}));
    let script = "<script>x()</script>";
    let upload = format!(
        "--b\r\nContent-Disposition: form-data; name=f; filename=\"{script}\"\r\n\r\n\r\n--b--"
    );
    let blob = format!(
        "--b\r\nContent-Disposition: form-data; name=data; filename=\"blob\"\r\n\r\n[\"{ATTACK}\"]\r\n--b--"
    );
    let with_body =
        |method| post(JSON, json!({ "q": script }).to_string()).set_header(":method", method);
    let cases = [
        (Request::get("/a/%3Cscript%3Ex()"), "path".to_owned()),
        (
            Request::get(format!("/?q=1&q={script}")),
            "query:q".to_owned(),
        ),
        (Request::get(format!("/?{script}")), "query:***".to_owned()),
        (Request::get("/?1'+or+'1'='1"), "query:***".to_owned()),
        (
            Request::get("/").header("cookie", "a=127.0.0.1; whoami"),
            "cookie:a".to_owned(),
        ),
        (
            Request::post("/", "a+b=1&id=1+or+1=1"),
            "form:id".to_owned(),
        ),
        (
            post("multipart/form-data; boundary=b", blob),
            "json:data".to_owned(),
        ),
        (
            Request::get("/").header("x-a", "1").header("x-a", script),
            "header:x-a".to_owned(),
        ),
        (
            Request::get("/")
                .header("cookie", "a=1")
                .header("cookie", format!("b=2; c={script}")),
            "cookie:c".to_owned(),
        ),
        (
            post(JSON, json!({ "a": { "__proto__": {} } }).to_string()),
            "json:a.__proto__".to_owned(),
        ),
        (
            post("text/xml", "<a b='&lt;script>x()'/>"),
            "xml:a.b".to_owned(),
        ),
        (
            post("multipart/form-data; boundary=b", upload),
            "file:f".to_owned(),
        ),
        (with_body("DELETE"), "json:q".to_owned()),
        (with_body("GET"), "json:q".to_owned()),
    ];
    for (request, field) in cases {
        assert_eq!(status(&proxy, &request), 400, "{field}");
        assert_eq!(records(&proxy)[0]["field"], field);
    }
}

pub fn compress(coding: &str, plain: &[u8]) -> Vec<u8> {
    let (mut out, level) = (Vec::new(), Compression::default());
    match coding {
        "gzip" => drop(GzEncoder::new(plain, level).read_to_end(&mut out)),
        "deflate" => drop(ZlibEncoder::new(plain, level).read_to_end(&mut out)),
        "Deflate" => drop(DeflateEncoder::new(plain, level).read_to_end(&mut out)),
        "br" => brotli::CompressorWriter::new(&mut out, 4096, 1, 22)
            .write_all(plain)
            .unwrap(),
        "zstd" => {
            ruzstd::encoding::compress(plain, &mut out, ruzstd::encoding::CompressionLevel::Fastest)
        }
        _ => return compress("br", &compress("gzip", plain)),
    }
    out
}

fn coded(coding: &str, bytes: impl AsRef<[u8]>) -> Request {
    post(JSON, bytes).header("content-encoding", coding)
}

#[test]
fn a_compressed_body_gets_the_verdict_of_the_plain_one() {
    let proxy = waf(json!({}));
    for coding in ["gzip", "deflate", "Deflate", "br", "gzip, br"] {
        for (value, expected) in [(ATTACK, 400), ("fine", 200)] {
            let bytes = compress(
                coding,
                json!(["pad ".repeat(9999), value]).to_string().as_bytes(),
            );
            assert_eq!(status(&proxy, &coded(coding, bytes)), expected, "{coding}");
        }
    }
}

#[test]
fn nothing_hides_after_the_end_of_a_compressed_stream() {
    let proxy = waf(json!({}));
    for coding in ["gzip", "deflate", "br"] {
        let two = [compress(coding, b"[1]"), compress(coding, b"[2]")].concat();
        assert_eq!(status(&proxy, &coded(coding, two)), 400, "{coding}");
    }
}

#[test]
fn a_bomb_is_refused_within_bounded_memory() {
    let proxy = waf(json!({}));
    let before = proxy.memory_size(0);
    let bomb = compress("gzip", &[b' '; 1 << 20]).repeat(64);
    assert_eq!(status(&proxy, &coded("gzip", bomb)), 413);
    assert_eq!(records(&proxy)[0]["rules"], json!(["body-expansion"]));
    assert!(proxy.memory_size(0) - before < 40 << 20);
}

#[test]
fn the_messages_of_a_stream_share_one_expansion_limit() {
    let proxy = waf(json!({}));
    let message = compress("gzip", &[b' '; 1 << 20]);
    let frame = [&[1][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    let call =
        |count| post("application/grpc", frame.repeat(count)).header("grpc-encoding", "gzip");
    assert!(send(&proxy, &call(1)).upstream.is_complete());
    assert_eq!(send(&proxy, &call(9)).header("grpc-status"), Some("8"));
}

#[test]
fn what_cannot_be_read_gets_its_configured_action() {
    let strict = waf(json!({}));
    let lenient = waf(json!({ "on_malformed_body": "allow", "on_unknown_encoding": "allow" }));
    for (request, refusal, rule) in [
        (post(JSON, "{\"a\": oops}"), 400, "body-malformed"),
        (coded("gzip", "[1]"), 400, "body-malformed"),
        (coded("zstd", "[1]"), 400, "body-malformed"),
        (coded("compress", "[1]"), 415, "body-encoding"),
        (
            post("application/json; charset=ibm037", "[1]"),
            415,
            "body-encoding",
        ),
    ] {
        assert_eq!(status(&strict, &request), refusal);
        assert_eq!(status(&lenient, &request), 200);
        for (proxy, action) in [(&strict, "block"), (&lenient, "allow")] {
            let record = records(proxy).remove(0);
            assert_eq!(
                (&record["rules"][0], &record["action"]),
                (&json!(rule), &json!(action))
            );
        }
    }
    assert_eq!(
        status(&lenient, &post(JSON, "{oops: \"<script>x()\"}")),
        400
    );
}

#[test]
fn trailers_are_judged_as_headers() {
    let rules = "SecRule REQUEST_HEADERS @detectSQLi id:1,phase:1,deny,status:400";
    for proxy in [json!({}), json!({ "mode": "off", "directives": rules })].map(waf) {
        let with = |value| send(&proxy, &post(JSON, "[1]").trailer("x-note", value));
        assert!(with("fine").upstream.is_complete());
        let outcome = with(ATTACK);
        assert!(outcome.status() == 400 && outcome.upstream.saw_nothing());
        assert_eq!(records(&proxy)[0]["field"], "header:x-note");
    }
}

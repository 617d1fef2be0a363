//! No input traps, and time and memory stay in proportion.

use redan_host::{Proxy, Request};
use serde_json::json;

use super::{Dice, FORM, JSON, policy, post, send, status, waf};

const SEEDS: [(&str, &[u8]); 6] = [
    (JSON, br#"{"a":[1.5e3,"\u00e9\ud83d\n",{"b":"eyJhIjoiYiJ9AAAA"}],"c":"{\"d\":\"%41&#x41;\"}"}"#),
    (FORM, b"a=%u0041%c0%af&b[c]=/*x*/1--%0a$IFS&=&&"),
    ("text/xml", b"<?xml version='1.0'?><!DOCTYPE a [<!ENTITY b 'c'>]><a b='&#1;'>&b;<![CDATA[x]]><!--y--></a>"),
    ("multipart/form-data; boundary=\"b\"", b"--b\r\nContent-Disposition: form-data; name=\"a\"; filename*=utf-8''%41\r\n\r\nx\r\n--b--"),
    ("application/grpc", b"\0\0\0\0\x09\x0a\x07\x0a\x05\x0a\x03abc\x01\xff\xff\xff\xff"),
    ("text/plain", b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b\x04\0\x43\xbe\xb7\xe8\x01\0\0\0"),
];

fn mutate(seed: &[u8], dice: &mut Dice) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..dice.below(4) {
        let (at, from) = (dice.below(bytes.len()), dice.below(seed.len()));
        match dice.below(4) {
            0 => bytes[at] = dice.below(256) as u8,
            1 => bytes[at] = seed[from],
            2 => bytes.truncate(at + 1),
            _ => drop(bytes.splice(at..at, seed[from..].iter().copied())),
        }
    }
    bytes
}

fn odd_request(dice: &mut Dice) -> Request {
    let (content_type, seed) = SEEDS[dice.below(SEEDS.len())];
    let mut request = post(content_type, mutate(seed, dice)).chunked(1 + dice.below(40));
    match dice.below(8) {
        0 => request = request.set_header(":path", mutate(SEEDS[1].1, dice)),
        1 => request = request.header("cookie", mutate(SEEDS[0].1, dice)),
        2 => request = request.set_header("content-type", mutate(content_type.as_bytes(), dice)),
        3 => request = request.header("content-encoding", ["gzip", "br", "deflate"][dice.below(3)]),
        4 => {
            request = request
                .without_header(":path")
                .set_header(":method", "CONNECT")
        }
        _ => {}
    }
    request
}

#[test]
fn mangled_and_abandoned_requests_neither_trap_nor_leak() {
    let proxy =
        waf(json!({ "mode": "aggressive", "on_malformed_body": "allow", "entropy_check": true }));
    let mut dice = Dice(1);
    let mut round = || {
        for _ in 0..4000 {
            let request = odd_request(&mut dice);
            if dice.below(4) == 0 {
                proxy.open(&request).request_chunk("{\"cut");
            } else {
                assert!(matches!(status(&proxy, &request), 200 | 400 | 413 | 415));
            }
            proxy.take_logs();
        }
        proxy.memory_size(0)
    };
    // The first round compiles patterns and fills their bounded caches.
    let warm = round();
    assert!(round().max(round()) <= warm + (512 << 10));
}

#[test]
fn memory_is_flat_over_many_pushes() {
    let proxy = waf(json!({}));
    let push = |count| {
        for n in 0..count {
            let policy = policy(json!({ "deny_patterns": [format!("word{n}")] })).to_string();
            let bundle = redan_compiler::compile(&serde_json::from_str(&policy).unwrap());
            proxy.reconfigure(bundle.unwrap().bundle).unwrap();
            assert_eq!(status(&proxy, &Request::get(format!("/word{n}"))), 400);
        }
        proxy.memory_size(0)
    };
    let warm = push(5);
    assert!(push(20) <= warm + (1 << 20));
}

#[test]
fn work_grows_linearly_with_bodies_that_are_built_to_be_slow() {
    let builder = Proxy::builder(redan_modules::WAF)
        .hold_headers()
        .count_fuel();
    let lenient = json!({ "on_malformed_body": "allow", "exclusions": [{ "path": "/{*rest}" }] });
    let proxy = builder.start(policy(lenient).to_string()).unwrap();
    let shapes = [
        ("text/plain", "", "/*"),
        ("text/plain", "", "#-"),
        ("text/plain", "", "&#0"),
        ("text/plain", "", "\\"),
        ("text/plain", "", "%2525"),
        ("text/plain", "'", "<a or ;${{ select "),
        (FORM, "", "a='--&"),
        (JSON, "[", "\"<script>x()\","),
        ("text/xml", "<a ", "b='' "),
        ("text/xml", "<a>", "&b;<!---->"),
        ("multipart/form-data; boundary=b", "--b\n", "a:b\n\n\n--b\n"),
        ("application/grpc", "", "\0\0\0\0\0"),
    ];
    for (content_type, start, unit) in shapes {
        let fuel = |size: usize| {
            let before = proxy.fuel_used(0);
            send(
                &proxy,
                &post(
                    content_type,
                    start.to_owned() + &unit.repeat(size / unit.len()),
                ),
            );
            proxy.fuel_used(0) - before
        };
        let (_warm_up, small, large) = (fuel(8_000), fuel(8_000), fuel(80_000));
        assert!(large < small * 13, "{unit:?}: {small} then {large}");
    }
}

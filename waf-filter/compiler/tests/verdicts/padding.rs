//! No amount of padding or nesting takes a field past the inspection.

use base64::prelude::{BASE64_STANDARD, Engine};
use miniz_oxide::deflate::compress_to_vec_zlib;
use redan_engine::plan::Chosen;
use redan_engine::request::Request;
use redan_engine::{Budget, Decision, Exchange, Offline, Plan};
use serde_json::{Value, json};

use crate::{Waf, rules};

const ATTACK: &str = "' or 1=1--";
const SHELL: &str = "<?php system($_GET['c']); ?>";
const MULTIPART: &str = "multipart/form-data; boundary=b";
/// In place of the 16 or 64 MiB that the filter can read at a time.
const LIMIT: usize = 256 << 10;

fn waf(profile: &Value) -> Waf {
    let mut waf = Waf::new(&profile.to_string());
    let profile = &mut Plan::edit(&mut waf.0).unwrap().profiles[0];
    profile.inspect_limit = profile.inspect_limit.min(LIMIT as u32);
    waf
}

fn seclang(text: &str) -> Value {
    json!({"mode": "off", "directives": text})
}

fn both_engines() -> [Waf; 2] {
    [
        json!({}),
        seclang("SecRule ARGS|XML:/*|REQUEST_BODY @detectSQLi id:1,phase:2,deny,status:400"),
    ]
    .map(|p| waf(&p))
}

/// The exchange after `body` came in chunks of `size`, and how much of it the upstream got.
fn send(waf: &Waf, headers: &[(&str, &str)], body: &[u8], size: usize) -> (Exchange, usize) {
    let pairs = [(":method", "POST"), (":path", "/")].iter().chain(headers);
    let mut exchange = Exchange::new(
        Chosen::new(&waf.0, waf.0.fallback).unwrap(),
        Request::from_headers(pairs.map(|(n, v)| (n.as_bytes(), v.as_bytes()))),
        &Budget::default(),
        Box::new(Offline::default()),
    );
    let (mut step, mut released, mut arrived) = (exchange.request_headers(false, true), 0, 0);
    while step.refusal().is_none() && arrived < body.len() {
        arrived = body.len().min(arrived + size);
        let held = &body[released..arrived];
        step = exchange.request_body(held.len(), arrived == body.len(), |part| {
            held[part].to_vec()
        });
        if step == Decision::Release {
            released = arrived;
        }
    }
    (exchange, released)
}

fn status(waf: &Waf, content_type: &str, body: impl AsRef<[u8]>) -> Option<u16> {
    let send = |size| {
        send(waf, &[("content-type", content_type)], body.as_ref(), size)
            .0
            .status()
    };
    let statuses = [1000, 16 << 10, 100_003, 1 << 30].map(send);
    assert_eq!(statuses, [statuses[0]; 4]);
    statuses[0]
}

fn field(value: &str) -> String {
    format!("--b\r\nContent-Disposition: form-data; name=q\r\n\r\n{value}\r\n")
}

fn file(name: &str, content: &str) -> String {
    format!("--b\r\nContent-Disposition: form-data; name=f; filename={name}\r\n\r\n{content}\r\n")
}

fn form(parts: &[&str]) -> String {
    parts.concat() + "--b--\r\n"
}

fn filler(len: usize) -> String {
    "some text ".repeat(len / 10)
}

#[test]
fn fields_past_the_limit_are_refused() {
    let pad = filler(LIMIT + 1000);
    let message = [&[0][..], &(pad.len() as u32).to_be_bytes(), pad.as_bytes()].concat();
    let blob = file("blob", &format!("{}[\"{ATTACK}\"]", " ".repeat(2 * LIMIT)));
    for waf in both_engines() {
        for (content_type, body) in [
            (
                "application/json",
                json!([pad, ATTACK]).to_string().into_bytes(),
            ),
            (
                "application/octet-stream",
                json!([pad, ATTACK]).to_string().into(),
            ),
            (
                "application/x-www-form-urlencoded",
                format!("a={pad}&q={ATTACK}").into(),
            ),
            (
                "text/xml",
                format!("<a><b>{pad}</b><b>{ATTACK}</b></a>").into(),
            ),
            ("text/plain", format!("{pad}{ATTACK}").into()),
            (MULTIPART, form(&[&field(&pad), &field(ATTACK)]).into()),
            (MULTIPART, form(&[&pad, "\r\n", &field(ATTACK)]).into()),
            (MULTIPART, form(&[&blob]).into()),
            ("application/grpc", message.clone()),
        ] {
            assert_eq!(
                status(&waf, content_type, body),
                Some(413),
                "{content_type}"
            );
        }
        let packed = compress_to_vec_zlib(json!([pad, ATTACK]).to_string().as_bytes(), 1);
        let headers = [
            ("content-type", "application/json"),
            ("content-encoding", "deflate"),
        ];
        assert_eq!(
            rules(&waf.judge("/", &headers, &packed)),
            ["inspection-limit"]
        );
    }
}

#[test]
fn only_an_explicit_choice_lets_the_rest_pass() {
    let body = json!([filler(LIMIT + 1000), ATTACK]).to_string();
    let partial = "SecRequestBodyLimitAction ProcessPartial\nSecRequestBodyLimit";
    for (mut profile, refuses) in [
        (json!({"inspect_body_mb": 0.1}), false),
        (seclang(&format!("{partial} 100000")), false),
        (seclang("SecRuleEngine DetectionOnly"), false),
        (seclang(&format!("{partial} 50000000")), true),
    ] {
        profile["max_body_mb"] = json!(100);
        let exchange = waf(&profile).exchange(
            "/",
            &[("content-type", "application/json")],
            body.as_bytes(),
        );
        assert_eq!(exchange.is_decided(), refuses, "{profile}");
        assert_eq!(exchange.rules().contains(&"body-truncated"), !refuses);
    }
}

#[test]
fn files_of_any_size_pass_and_no_field_around_them_goes_ahead_of_its_verdict() {
    let (large, small) = (
        file("a.txt", &filler(3 * LIMIT)),
        file("b.txt", &filler(20_000)).repeat(50),
    );
    let (fine, attack) = (field("fine"), field(ATTACK));
    for waf in both_engines() {
        for files in [&large, &small] {
            assert_eq!(
                status(&waf, MULTIPART, form(&[&fine, files, &fine, files, &fine])),
                None
            );
            for place in 0..3 {
                let mut parts = [&*fine, files, &fine, files, &fine];
                parts[2 * place] = &attack;
                let body = form(&parts);
                let (exchange, released) =
                    send(&waf, &[("content-type", MULTIPART)], body.as_bytes(), 5000);
                assert_eq!(exchange.status(), Some(400), "{place}");
                assert!(released < body.find(ATTACK).unwrap() + ATTACK.len());
            }
        }
    }
}

#[test]
fn the_boundary_after_a_file_is_found_wherever_a_chunk_ends() {
    let waf = waf(&json!({}));
    for extra in 0..12 {
        let content = "x".repeat(3 * LIMIT - 70 + extra);
        let body = form(&[
            &file("a.txt", &content),
            &field(ATTACK),
            &file("b.txt", &content),
        ]);
        let (exchange, _) = send(
            &waf,
            &[("content-type", MULTIPART)],
            body.as_bytes(),
            LIMIT / 4,
        );
        assert_eq!(exchange.findings()[0].field, "form:q", "{extra}");
    }
}

#[test]
fn both_ends_of_a_file_are_read_and_deny_patterns_all_of_it() {
    let (pad, png) = (filler(2 * LIMIT), "\x01PNG");
    for profile in [json!({}), json!({"deny_patterns": ["top-secret"]})] {
        let denies = profile["deny_patterns"].is_array().then_some(400);
        let waf = waf(&profile);
        for (content, expected) in [
            (format!("{png}{pad}{pad}"), None),
            (format!("{png}{}{SHELL}{pad}", filler(20_000)), Some(400)),
            (format!("{png}{pad}{SHELL}{}", filler(20_000)), Some(400)),
            (format!("{png}{pad}top-secret{pad}"), denies),
        ] {
            assert_eq!(status(&waf, "image/png", &content), expected);
            assert_eq!(
                status(&waf, MULTIPART, form(&[&file("a.png", &content)])),
                expected
            );
        }
    }
}

#[test]
fn the_last_chunk_of_a_declared_length_waits_for_the_verdict() {
    let image = format!("\x01PNG{}{SHELL}", filler(100_000));
    let length = image.len().to_string();
    let headers = [("content-type", "image/png"), ("content-length", &length)];
    let (mut exchange, _) = send(&waf(&json!({})), &headers, b"", 1);
    let steps = image
        .as_bytes()
        .chunks(60_000)
        .map(|chunk| exchange.request_body(chunk.len(), false, |part| chunk[part].to_vec()));
    assert_eq!(
        Vec::from_iter(steps),
        [Decision::Release, Decision::Refuse(400)]
    );
}

#[test]
fn rules_see_a_large_upload_once_with_its_true_sizes_and_all_its_fields() {
    let waf = waf(&seclang(
        "SecRule &ARGS:q \"!@eq 2\" id:1,phase:2,deny
        SecAction id:2,phase:2,nolog,setvar:tx.runs=+1,setvar:tx.total=%{FILES_COMBINED_SIZE},setvar:tx.length=%{REQUEST_BODY_LENGTH}
        SecRule FILES_SIZES . \"id:3,phase:2,nolog,setvar:'tx.sizes=%{tx.sizes}%{MATCHED_VAR};'\"",
    ));
    let files = [700_000, 10, 900_000]
        .map(|len| file("a.txt", &filler(len)))
        .concat();
    let body = form(&[&field("one"), &files, &field("two")]);
    let (exchange, released) = send(&waf, &[("content-type", MULTIPART)], body.as_bytes(), 7000);
    assert_eq!(released, body.len());
    let value = |name| String::from_utf8(exchange.variable(name).unwrap()).unwrap();
    assert_eq!(
        ["runs", "total", "sizes", "length"].map(value),
        ["1", "1600010", "700000;10;900000;", &body.len().to_string()]
    );
}

#[test]
fn what_is_nested_in_a_value_is_opened_or_refused() {
    let in_value = |profile, value: &str| Waf::new(profile).json("/", &json!([value]).to_string());
    let padded = |last| format!("[{}\"{last}\"]", "0,".repeat(150_000));
    let metadata = "http://169.254.169.254";
    assert_eq!(in_value("{}", &padded("fine")), []);
    assert!(rules(&in_value("{}", &padded(metadata))).contains(&"ssrf-internal-host"));
    assert_eq!(
        rules(&in_value(r#"{"max_fields": 1000}"#, &padded("fine"))),
        ["nested-escapes"]
    );

    let wrappers: [fn(String) -> String; 2] = [
        |text| BASE64_STANDARD.encode(text),
        |text| json!({"m": text}).to_string(),
    ];
    for wrap in wrappers {
        let wrapped = |text: &str, depth| (0..depth).fold(text.to_owned(), |text, _| wrap(text));
        for depth in 1..=8 {
            assert_ne!(in_value("{}", &wrapped(metadata, depth)), [], "{depth}");
            let findings = in_value("{}", &wrapped("an ordinary event", depth));
            assert_eq!(findings.is_empty(), depth <= 6, "{depth}: {findings:?}");
        }
    }
}

#[test]
fn deep_messages_and_documents_are_read_or_refused() {
    let nested = |text: &str, depth| {
        (0..depth).fold(text.as_bytes().to_vec(), |inner, _| {
            let len = inner.len();
            [&[0x12, len as u8 | 0x80, (len >> 7) as u8][..], &inner].concat()
        })
    };
    let waf = Waf::new("{}");
    let judge =
        |body: Vec<u8>| waf.judge("/", &[("content-type", "application/x-protobuf")], &body);
    assert_eq!(judge(nested("fine", 60)), []);
    assert_eq!(rules(&judge(nested("gopher://a/_", 60))), ["ssrf-scheme"]);
    assert_eq!(rules(&judge(nested("fine", 120))), ["body-depth"]);
    assert_eq!(status(&waf, "text/plain", "<a>".repeat(300)), Some(400));
}

#[test]
fn rules_that_decide_on_malformed_bodies_learn_of_a_damaged_coding() {
    let waf = waf(&seclang(
        "SecRule REQBODY_ERROR \"!@eq 0\" id:1,phase:2,deny",
    ));
    let body = ["[1]", "[2]"]
        .map(|text| compress_to_vec_zlib(text.as_bytes(), 1))
        .concat();
    let headers = [
        ("content-type", "application/json"),
        ("content-encoding", "deflate"),
    ];
    assert_eq!(waf.exchange("/", &headers, &body).status(), Some(403));
}

//! What ordinary clients send passes, and an injection in the same place does not.

use redan_engine::plan::{Binding, Bodies};

use crate::{Waf, encode, rules};

const HARMLESS: &str = "a plain note";
const INJECTION: &str = "1' or 1=1-- x";

type Headers<'a> = &'a [(&'a str, &'a str)];

#[track_caller]
fn only_the_injection_is_blocked(headers: Headers<'_>, body: impl Fn(&str) -> Vec<u8>) {
    let waf = Waf::new("{}");
    assert_eq!(waf.judge("/", headers, &body(HARMLESS)), [], "{headers:?}");
    let findings = waf.judge("/", headers, &body(INJECTION));
    assert!(
        rules(&findings).contains(&"sql-condition"),
        "{headers:?} {findings:?}"
    );
}

fn noise(seed: u64, len: usize) -> Vec<u8> {
    let next = |state: &u64| {
        Some(
            state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1),
        )
    };
    let states = std::iter::successors(Some(seed), next).skip(1);
    states.map(|state| (state >> 56) as u8).take(len).collect()
}

#[test]
fn a_body_of_any_type_is_inspected_by_what_it_holds() {
    for kind in [
        "application/x-git-upload-pack-request",
        "application/sdp",
        "application/x-sh",
        "application/sql",
        "application/cbor",
        "text/vcard; charset=UTF-8; charset=utf-8",
    ] {
        only_the_injection_is_blocked(&[("content-type", kind)], |text| text.into());
    }
    let with_length = |start: &[u8], first: u8, text: &str| {
        [start, &[first + text.len() as u8], text.as_bytes()].concat()
    };
    let typed = |kind| [("content-type", kind)];
    only_the_injection_is_blocked(&typed("application/msgpack"), |text| {
        with_length(b"\x82\xa1n\xcd\x01\x00\xa1q\x91", 0xa0, text)
    });
    only_the_injection_is_blocked(&typed("application/cbor"), |text| {
        let (start, end) = text.split_at(4);
        [
            with_length(
                &with_length(b"\xbf\x61n\xc1\x19\x01\x00\x61q\x7f", 0x60, start),
                0x60,
                end,
            ),
            vec![0xff; 2],
        ]
        .concat()
    });
    only_the_injection_is_blocked(&typed("application/dns-message"), |text| {
        [
            with_length(b"\0\0\x01\0\0\x01\0\0\0\0\0\0", 0, text),
            b"\x03org\0\0\x01\0\x01".into(),
        ]
        .concat()
    });
    only_the_injection_is_blocked(&typed("application/json"), |text| {
        format!("{{}}\n{{\"type\":\"event\"}}\n{{\"message\":\"{text}\"}}\n").into()
    });
}

#[test]
fn the_keys_of_binary_json_are_fields_too() {
    let findings = Waf::new("{}").judge(
        "/",
        &[("content-type", "application/x-msgpack")],
        b"\x81\xa4user\x81\xa3$ne\xc0",
    );
    assert_eq!(
        (&*findings[0].rule, &*findings[0].field),
        ("nosql-operator-name", "json:user.$ne")
    );
}

#[test]
fn an_allow_list_is_the_users_choice_and_its_record_names_the_type() {
    let sdp = [("content-type", "application/sdp")];
    let findings = Waf::new(r#"{"content_types": ["default"]}"#).judge("/", &sdp, b"v=0");
    assert_eq!(findings[0].detail, "not on the allow list: application/sdp");
    assert_eq!(
        Waf::new(r#"{"content_types": ["*"]}"#).judge("/", &sdp, b"v=0"),
        []
    );
    let disagreeing = [("content-type", "text/plain; charset=utf-8; charset=utf-7")];
    assert_eq!(
        rules(&Waf::new("{}").judge("/", &disagreeing, b"a")),
        ["content-type"]
    );
}

fn aws_chunked(text: &str) -> Vec<u8> {
    let (start, end) = text.split_at(5);
    let trailer = "x-amz-checksum-crc32:AAAAAA==";
    format!(
        "5;chunk-signature=ab12\r\n{start}\r\n{:x}\r\n{end}\r\n0\r\n{trailer}\r\n\r\n",
        end.len()
    )
    .into()
}

fn snappy(bytes: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(bytes).unwrap()
}

#[test]
fn standard_codings_are_decoded() {
    let coded = |coding, kind| {
        [
            (":method", "PUT"),
            ("content-encoding", coding),
            ("content-type", kind),
        ]
    };
    only_the_injection_is_blocked(&coded("aws-chunked", "text/plain")[..2], aws_chunked);
    only_the_injection_is_blocked(&coded("snappy", "application/x-protobuf"), |text| {
        snappy(&[&[0x0a, text.len() as u8], text.as_bytes()].concat())
    });
    only_the_injection_is_blocked(&coded("x-snappy-framed", "text/plain"), |text| {
        let mut encoder = snap::write::FrameEncoder::new(Vec::new());
        std::io::Write::write_all(&mut encoder, text.as_bytes()).unwrap();
        encoder.into_inner().unwrap()
    });
    only_the_injection_is_blocked(&coded("zstd", "text/plain"), |text| {
        ruzstd::encoding::compress_to_vec(
            text.as_bytes(),
            ruzstd::encoding::CompressionLevel::Fastest,
        )
    });
    for label in ["UTF-8", "none", "aes128gcm"] {
        only_the_injection_is_blocked(&coded(label, "text/plain"), |text| text.into());
    }
    let waf = Waf::new(r#"{"max_body_mb": 1}"#);
    let bomb = snappy(&vec![b'a'; 2 << 20]);
    assert_eq!(
        rules(&waf.judge("/", &coded("snappy", "text/plain"), &bomb)),
        ["body-expansion"]
    );
    let hiding = b"1;a=<script>x()</script>\r\na\r\n0\r\n\r\n";
    assert_eq!(
        rules(&waf.judge("/", &coded("aws-chunked", "text/plain"), hiding)),
        ["body-malformed"]
    );
    let form = coded("aws-chunked", "application/x-www-form-urlencoded");
    assert_eq!(
        rules(&waf.judge("/", &form, &aws_chunked(HARMLESS))),
        ["body-encoding"]
    );
}

#[test]
fn encrypted_and_compressed_data_pass_and_hide_no_form() {
    let (waf, push) = (Waf::new("{}"), [("content-encoding", "aes128gcm")]);
    for seed in 0..300 {
        let body = [&[0, 0, 0x10, 0][..], &noise(seed, 100 + 13 * seed as usize)].concat();
        assert_eq!(waf.judge("/", &push, &body), [], "{seed}");
        assert_eq!(
            waf.judge("/", &[("content-type", "application/x-new")], &body),
            [],
            "{seed}"
        );
    }
    only_the_injection_is_blocked(&push, |text| format!("\0\0\x10&a={}", encode(text)).into());
}

#[test]
fn a_route_can_say_that_its_bodies_are_files_and_how_large() {
    let waf = Waf::new(r#"{"max_body_mb": 0.01}"#);
    let bodies = Bodies {
        are_files: true,
        max_len: Some(1 << 20),
    };
    let judged = |kind, body: &[u8]| {
        let binding = Binding {
            bodies,
            ..waf.0.fallback
        };
        waf.exchange_as(binding, "/", &[("content-type", kind)], body)
            .rules()
            .join(" ")
    };
    for (kind, file) in [
        (
            "application/json",
            r#"{"history": [{"created_by": "/bin/sh -c mkdir /data"}]}"#,
        ),
        ("text/html", "<script>start()</script>"),
        ("application/json", "{ // comment\n}"),
        ("multipart/related", "From: a"),
    ] {
        assert_ne!(
            waf.judge("/", &[("content-type", kind)], file.as_bytes()),
            []
        );
        assert_eq!(judged(kind, file.as_bytes()), "");
    }
    assert_eq!(
        judged("text/plain", b"<?php system($_GET['c']);"),
        "command-web-shell"
    );
    assert_eq!(judged("text/plain", &[b'a'; 1 << 20]), "");
    assert_eq!(judged("text/plain", &[b'a'; (1 << 20) + 1]), "body-size");
    let form = format!("--b\r\nContent-Disposition: form-data; name=a\r\n\r\n{INJECTION}\r\n--b--");
    assert!(judged("multipart/form-data; boundary=b", form.as_bytes()).contains("sql"));
}

#[test]
fn a_pages_query_is_not_held_against_its_scripts() {
    let from = |waf: &Waf, page: &str| {
        let headers = [(":authority", "example.com"), ("referer", page)];
        waf.judge("/app.js", &headers, b"").is_empty()
    };
    let plain = Waf::new("{}");
    assert!(from(&plain, "https://example.com/?s=%2Fetc%2Fhosts"));
    for attack in [
        "/etc/hosts",
        "https://example.com/../../etc/passwd",
        "https://example.com/?/../../../../etc/passwd",
        "https://example.com/?s=1%27+or+1%3D1--",
    ] {
        assert!(!from(&plain, attack), "{attack}");
    }
    let tuned =
        Waf::new(r#"{"exclusions": [{"rule": "xss", "field": "query:s", "path": "/search"}]}"#);
    let script = encode("<script>x()</script>");
    assert!(from(
        &tuned,
        &format!("https://example.com/search?s={script}&page=2")
    ));
    let open = Waf::new(r#"{"exclusions": [{"rule": "attacks", "field": "query:s"}]}"#);
    assert!(!from(
        &open,
        "https://example.com/?s=${jndi:ldap://example.org/a}"
    ));
    for other in [
        "example.com/other?s=",
        "example.com/search?s=a&t=",
        "example.org/search?s=",
    ] {
        assert!(
            !from(&tuned, &format!("https://{other}{script}")),
            "{other}"
        );
    }
}

#[test]
fn a_code_blocks_evidence_is_shown_unless_a_secret_is_near() {
    let detail = |content: &str| {
        let body = serde_json::json!({ "content": content }).to_string();
        Waf::new("{}").json("/", &body)[0].detail.clone()
    };
    assert_eq!(
        detail("<code>&lt;script src=a.js&gt;</code>"),
        "<script src="
    );
    assert_eq!(detail("&lt;script src=a.js&gt; token&#61;abc"), "***");
}

#[test]
fn shadow_mode_records_all_that_would_block() {
    let waf = Waf::new(
        r#"{"directives": ["SecRule ARGS_GET:a or id:1,phase:1,deny,status:403", "SecRule ARGS_POST script id:2,deny"]}"#,
    );
    let mut cells = vec![serde_json::json!({"source": "<script>x()</script>"}); 400];
    cells.push(serde_json::json!({"title": "../../etc/passwd"}));
    let (target, body) = (
        format!("/?a={}", encode(INJECTION)),
        serde_json::json!(cells).to_string(),
    );
    let send = |shadow| {
        let binding = Binding {
            shadow,
            ..waf.0.fallback
        };
        waf.exchange_as(
            binding,
            &target,
            &[("content-type", "application/json")],
            body.as_bytes(),
        )
    };
    let (blocking, shadow) = (send(false), send(true));
    assert_eq!(
        (blocking.rules(), blocking.status()),
        (vec!["1"], Some(403))
    );
    assert_eq!(shadow.status(), Some(403));
    for rule in ["1", "sql-condition", "2", "xss-script", "traversal-dots"] {
        assert!(
            shadow.rules().contains(&rule),
            "{rule}: {:?}",
            shadow.rules()
        );
    }
    assert!(
        shadow.findings().len() < 30,
        "repeats in an array are left out"
    );
}

#[test]
fn an_unusual_type_hides_no_injection() {
    let waf = Waf::new("{}");
    for (kind, body) in [
        ("application/json-rpc; charset=utf-16", &b"[\x001\0]\0"[..]),
        (
            "application/x-www-form-urlencoded+zip",
            b"a=\x01&id=1%27+or+1%3D1--",
        ),
        ("application/msgpack", b"\x81\xa2id\xc4\x0c1' or 1=1--\xff"),
        ("application/msgpack", b"\x81\xa2id\xc7\x0b\x011' or 1=1--"),
    ] {
        assert_ne!(
            waf.judge("/", &[("content-type", kind)], body),
            [],
            "{kind}"
        );
    }
}

#[test]
fn no_damage_to_a_coding_or_to_binary_json_makes_the_engine_panic() {
    let waf = Waf::new("{}");
    let text = Vec::from_iter(
        noise(1, 3000)
            .iter()
            .map(|byte| b"an ordinary text"[usize::from(byte % 16)]),
    );
    let packed =
        ruzstd::encoding::compress_to_vec(&text[..], ruzstd::encoding::CompressionLevel::Fastest);
    for (header, sound) in [
        (("content-encoding", "zstd"), packed),
        (("content-encoding", "snappy"), snappy(&text)),
        (("content-encoding", "aws-chunked"), aws_chunked(HARMLESS)),
        (
            ("content-type", "application/msgpack"),
            b"\x82\xa1n\xcd\x01\x00\xa1q\x92\xc4\x02ab\x80".into(),
        ),
        (
            ("content-type", "application/cbor"),
            b"\xbf\x61n\xc1\x19\x01\x00\x61q\x7f\x61a\xff\xff".into(),
        ),
    ] {
        let headers = [(":method", "PUT"), header];
        assert_eq!(waf.judge("/", &headers, &sound), [], "{header:?}");
        let refused = (0..300).filter(|&seed| {
            let mut body = sound.clone();
            for change in noise(seed, 6).chunks(2) {
                body[usize::from(change[0]) % sound.len()] = change[1];
            }
            !waf.judge("/", &headers, &body).is_empty()
        });
        assert_ne!(refused.count(), 0, "{header:?}");
    }
}

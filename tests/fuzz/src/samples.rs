//! The inputs that several targets start from.

use std::io::Write;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};

/// Uses every operator, most actions and every kind of variable.
pub const RULES: &str = include_str!("../rules.conf");
pub const RESPONSE: &[u8] =
    b":status: 200\ncontent-type: text/html\ncontent-length: 28\n\n<p>A secret 4111111111111111";

const ATTACKS: &str = include_str!("../../../waf-filter/compiler/tests/corpus/attacks.tsv");
const ORDINARY: &str = include_str!("../../../waf-filter/compiler/tests/corpus/ordinary.tsv");

/// The values of the built-in WAF's own tests.
pub fn values() -> Vec<Vec<u8>> {
    let lines = ATTACKS.lines().chain(ORDINARY.lines());
    let value = |line: &str| serde_json::from_str::<String>(line.split_once('\t')?.1).ok();
    lines.filter_map(value).map(String::into_bytes).collect()
}

pub fn post(headers: &str, body: &[u8]) -> Vec<u8> {
    let head = ":method: POST\n:authority: shop.test:81\n:path: /a/../b%20c.php?q=tea&n=7&q=%u0041\n\
        cookie: sid=1; theme=\"dark\"\nuser-agent: curl/8\nauthorization: Basic YTpi\n";
    [head.as_bytes(), headers.as_bytes(), b"\n\n", body].concat()
}

/// One in each format and each encoding.
pub fn requests() -> Vec<Vec<u8>> {
    let json =
        br#"{"a": [1, -2.5e3, null, {"b\u0041": "x' or 1=1--\ud83d\ude00"}], "c": "{\"d\":1}"}"#;
    let xml = b"<?xml version='1.0'?><!DOCTYPE a [<!ENTITY e 'x'>]><a b='&#60;'><![CDATA[<i>]]>&e;<!-- c --></a>";
    let multipart = b"--b\r\ncontent-disposition: form-data; name=\"a\"\r\n\r\ntea\r\n--b\r\n\
        content-disposition: form-data; name=f; filename*=UTF-8''a%2Eb\r\n\
        content-type: application/json\r\ncontent-transfer-encoding: base64\r\n\r\ne30=\r\n--b--\r\n";
    let protobuf = b"\x0a\x03tea\x12\x05\x0a\x03<b>\x18\x96\x01";
    let grpc = [b"\0\0\0\0\x0f", &protobuf[..]].concat();
    let bodies: [(&str, &[u8]); 15] = [
        ("application/json", json),
        ("application/x-ndjson", b"{\"a\":1}\n[\"b\"]\n"),
        ("application/json; charset=utf-16le", b"\xff\xfe[\x001\0]\0"),
        ("application/xml", xml),
        (
            "application/x-www-form-urlencoded",
            b"a=1+2&b%5B%5D=%2527&c",
        ),
        ("multipart/form-data; boundary=\"b\"", multipart),
        ("application/x-protobuf", protobuf),
        ("application/msgpack", b"\x81\xa1a\x92\xa3tea\xc4\x01\xff"),
        ("application/cbor", b"\xbf\x61a\x82\x63tea\x41\xff\xff"),
        ("application/x-own", b"\0\x01\x09green tea\0"),
        ("application/grpc", &grpc.repeat(2)),
        ("application/grpc-web-text", b"AAAAAAUKA3RlYQ=="),
        ("text/plain; charset=iso-8859-1", b"../../etc/passwd"),
        ("image/png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"),
        ("text/plain", b""),
    ];
    let typed = bodies.map(|(kind, body)| post(&format!("content-type: {kind}"), body));

    let mut gzip = GzEncoder::new(Vec::new(), Compression::none());
    let mut deflate = ZlibEncoder::new(Vec::new(), Compression::best());
    gzip.write_all(json).and(deflate.write_all(json)).unwrap();
    // Both hold `[1]`, stored without compression.
    let brotli = b"\x0b\x01\x80[1]\x03".to_vec();
    let zstd = b"\x28\xb5\x2f\xfd\x20\x03\x19\0\0[1]".to_vec();
    let codings = [
        ("gzip", gzip.finish().unwrap()),
        ("deflate", deflate.finish().unwrap()),
        ("br", brotli),
        ("zstd", zstd),
        ("snappy", b"\x03\x08[1]".to_vec()),
        ("aws-chunked", b"3\r\n[1]\r\n0\r\n\r\n".to_vec()),
    ];
    let coded = codings.map(|(coding, body)| {
        let headers = format!("content-type: application/json\ncontent-encoding: {coding}");
        post(&headers, &body)
    });
    typed.into_iter().chain(coded).collect()
}

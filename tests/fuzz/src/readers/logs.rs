//! Access logs and audit records, plain or compressed, also as a container's runtime wraps them.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

pub fn check(input: &[u8]) -> bool {
    super::read_recording(input)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let combined =
        r#"192.0.2.7 - - [02/Jan/2026:03:04:05 +0100] "GET /a?b=\x22 HTTP/1.1" 200 5 "-" "curl/8""#;
    let envoy = r#"[2026-01-02T03:04:05.000Z] "GET /a HTTP/2" 200 - 0 5 1 1 "192.0.2.7" "curl/8" "id" "a.test" "127.0.0.1:3000""#;
    let object =
        json!({"method": "GET", "path": "/a?b=c", "authority": "a.test", "response_code": 200});
    let mut seeds = Vec::from(
        [
            format!("\u{feff}{combined}\r\n\r\n{envoy}\n"),
            object.to_string(),
            format!("2026-01-02T03:04:05Z stdout F {object}"),
            json!({"log": format!("{envoy}\n"), "stream": "stdout"}).to_string(),
        ]
        .map(String::into_bytes),
    );
    let mut gzip = GzEncoder::new(Vec::new(), Compression::none());
    gzip.write_all(combined.as_bytes()).unwrap();
    seeds.push(gzip.finish().unwrap());
    seeds
}

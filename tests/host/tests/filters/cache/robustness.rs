//! No header value traps the filter, hangs a request or mixes up bodies.

use super::*;

const NAMES: &str = "accept-encoding accept-language age authorization cache-control cache-status \
    cache-tag cdn-cache-control connection content-encoding content-length content-location \
    content-range content-type cookie date etag expires forwarded if-match if-modified-since \
    if-none-match if-range if-unmodified-since last-modified location pragma range redan-purge \
    surrogate-key vary";

fn odd_values() -> Vec<Vec<u8>> {
    let short: [&[u8]; 12] = [
        b"",
        b"\xff\xfe",
        b"\"",
        b"W/",
        b",;=,",
        b"//",
        b"%",
        b"18446744073709551616",
        b"Fri, 31 Dec 9999 23:59:59 GMT",
        b"Thu, 01 Jan 1970 00:00:00 GMT",
        b"bytes=18446744073709551615-,-18446744073709551615",
        b"max-age=999999999999999, stale-if-error=999999999999999, min-fresh=18446744073709551615",
    ];
    let long = ["a,", "\"\\", "("].map(|unit| unit.repeat(8000).into_bytes());
    short.map(Vec::from).into_iter().chain(long).collect()
}

#[test]
fn odd_bytes_in_any_header_that_the_cache_reads_are_harmless() {
    let profile = json!({
        "default_ttl_secs": 1,
        "stale_if_error_secs": 60,
        "key": {"ignore_query": ["utm_*"], "sort_query": true, "cookies": ["a*"]},
        "bypass": {"cookies": ["b"], "query": ["b"], "paths": ["*.php"]},
    });
    for refresh in BOTH_WAYS {
        let proxy = start_with(&settings(refresh, profile.clone()).to_string());
        for (index, name) in NAMES.split(' ').enumerate() {
            for value in odd_values() {
                let path = [
                    format!("/{index}/?").as_bytes(),
                    &value[..value.len().min(99)],
                ]
                .concat();
                let odd = |response: Response| response.set_header(name, &value);
                let page = odd(ok(&path)
                    .header("etag", "\"1\"")
                    .header("content-type", "text/css"));
                let (plain, get) = (
                    Request::get(&path),
                    Request::get(&path).header(name, &value),
                );
                for (request, response, pause) in [
                    (&plain, &page, 0),
                    (&get, &page, 1),
                    (&get, &odd(answer(503).body(&path)), 0),
                    (&plain, &odd(answer(304)), 0),
                    (&get, &page, 0),
                    (&Request::new("PUT", &path).header(name, &value), &page, 0),
                ] {
                    let (got, _) = fetch(&proxy, request, response);
                    let is_right = got.client.body == path || [304, 416].contains(&got.status());
                    assert!(is_right, "{name}: {}", value.escape_ascii());
                    proxy.advance(secs(pause));
                }
                let purge = purge_request("/")
                    .set_header(":path", &path)
                    .set_header(name, &value);
                assert!(proxy.send(&purge, &answer(405)).client.is_complete());
            }
        }
    }
}

#[test]
fn damaged_shared_data_traps_nothing_and_hangs_nothing() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..30 {
        let (proxy, request) = (start_profile(json!({})), Request::get("/a"));
        proxy.send(&request, &fresh("a").header("vary", "x-kind"));
        proxy.send(&purge_request("/").header("cache-tag", "red"), &answer(405));
        let _leader = proxy.open(&Request::get("/b"));
        for (key, value) in proxy.shared_data() {
            if rng.bool() {
                proxy.set_shared_data(&key, &value[..rng.usize(..=value.len())]);
            }
        }
        for (path, body) in [("/a", "a"), ("/b", "b")] {
            let stream = proxy.open(&Request::get(path).worker(1));
            proxy.advance(secs(16));
            if is_upstream(&stream) {
                stream.respond(&fresh(body));
            }
            assert_eq!(stream.outcome().text(), body);
        }
    }
}

//! A request and its response, and a later request and what the origin would answer to that. The
//! cache serves only what it may share, and only bytes that it stored. So does a static site.

use std::sync::LazyLock;
use std::time::Duration;

use redan_cache_core::{Config, Fields, Routes, requested_purges};
use redan_site_filter::Body;

use crate::input::{Message, joined, sections};
use crate::shared::{Memory, START, fetch};

/// Of the token `a`.
const TOKEN_SHA256: &str = "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb";

static ROUTES: LazyLock<Routes> = LazyLock::new(|| {
    let json = br#"{"profiles": {"default": {}, "keyed": {"default_ttl_secs": 60,
        "key": {"sort_query": true, "ignore_query": ["utm_*"], "headers": ["x-team"]},
        "bypass": {"cookies": ["sid"], "query": ["preview"]}}},
        "select": [{"hosts": ["*.test"], "path": "/keyed/{*rest}", "profile": "keyed"}]}"#;
    Routes::new(&Config::from_json(json).unwrap())
});

pub fn check(input: &[u8]) -> bool {
    let [first, stored, second, later] = sections(input).map(Message::new);
    let memory = Memory::default();
    let mut cache = memory.worker(1, START).unwrap();
    let early = fetch(&mut cache, &ROUTES, (&first, &stored), START);
    assert!(early.is_none(), "a hit in an empty cache");

    // Another worker reads the stored form.
    let now = START + Duration::from_secs(30);
    let mut cache = memory.worker(2, now).unwrap();
    let hit = fetch(&mut cache, &ROUTES, (&second, &later), now);
    if let Some(hit) = &hit {
        let says = |what| Fields(&stored.headers).lists("cache-control", what);
        let is_overruled =
            (stored.headers.iter()).any(|(name, _)| name.ends_with(b"-cache-control"));
        assert!(is_overruled || !says("private") || is_quoted(&stored));
        let body = hit.body();
        assert!(body.is_empty() || stored.body.windows(body.len()).any(|part| part == body));
        let is_fresh = Fields(&later.headers).status() != Some(304);
        assert!(!is_fresh || !Fields(&hit.headers()).has("set-cookie"));
    }
    if let Some(Ok(purges)) = requested_purges(Fields(&second.headers), TOKEN_SHA256) {
        assert!(cache.purge(&purges, ROUTES.key_rules()).is_some());
    }
    check_site(&second);
    hit.is_some()
}

/// A word inside a quoted string is no directive.
fn is_quoted(response: &Message) -> bool {
    (Fields(&response.headers).all("cache-control")).any(|line| line.contains(&b'"'))
}

fn check_site(request: &Message) {
    let site = crate::bundles::site();
    let response = redan_site_filter::answer(&site, "site", Fields(&request.headers)).unwrap();
    if let Body::Stored(part) = response.body {
        assert!(12 <= part.start && part.start <= part.end && part.end <= 50);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let date = "date: Sun, 09 Sep 2001 01:46:40 GMT";
    let responses = [
        "cache-control: public, max-age=60, s-maxage=\"90\"\netag: W/\"a\"\nage: 1",
        "cache-control: max-age=9, stale-if-error=99, no-cache=\"set-cookie\"\netag: \"a\"",
        "expires: Sunday, 09-Sep-01 02:00:00 GMT\nvary: accept-encoding, accept-language",
        "last-modified: Sun Sep  2 01:46:40 2001\ncontent-encoding: gzip\nsurrogate-key: a b",
        "cdn-cache-control: max-age=60;a=?1, b=(1 \"c\")\ncache-control: private",
        "cache-control: max-age=60\nset-cookie: a=b\nconnection: x-a",
    ];
    let requests = [
        ":method: GET\n:path: /a/\naccept-encoding: gzip;q=0.5, br, *;q=0\naccept-language: en, de;q=0.1",
        ":method: GET\n:path: /a/\nrange: bytes=2-5\nif-range: \"a\"\ncache-control: max-stale=5, min-fresh=1",
        ":method: HEAD\n:path: /a/\nif-none-match: \"b\", W/\"a\"\nif-modified-since: Sun, 09 Sep 2001 01:46:40 GMT",
        ":method: GET\n:path: /keyed/%61/../b?z=1&utm_a=2&a\ncookie: a=b; c\nx-team: 1\norigin: https://b.test",
        ":method: POST\n:path: /a/\nauthorization: Bearer a",
        ":method: PURGE\n:path: /a/*\nauthorization: Bearer a\nsurrogate-key: a",
    ];
    let laters = [
        ":status: 304\netag: \"a\"",
        ":status: 503",
        ":status: 201\nlocation: ../b",
    ];
    let mut seeds = Vec::new();
    for (response, later) in responses.iter().zip(laters.iter().cycle()) {
        let response =
            format!(":status: 200\n{date}\ncontent-length: 10\n{response}\n\n0123456789");
        for request in requests {
            let second = format!(":scheme: https\n:authority: A.test:443\n{request}");
            let first = second.lines().filter(|line| !line.contains("range"));
            let first = Vec::from_iter(first).join("\n").replace("HEAD", "GET");
            seeds.push(joined(
                &[&first, &response, &second, *later].map(str::as_bytes),
            ));
        }
    }
    seeds
}

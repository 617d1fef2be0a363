//! What `redan check` accepts, Envoy accepts.

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use redan_harness::{Origin, eventually, get};

use crate::run;

const SEGMENTS: [&str; 10] = [
    "api",
    "v1.2",
    "a-b_c",
    "%7Bx%7D",
    "caf%C3%A9",
    "a+b",
    "$x",
    "(y)",
    "{id}",
    "{other}",
];
const HOSTS: [&str; 5] = [
    "a.test",
    "*.a.test",
    "b.a.test",
    "192.0.2.1",
    "xn--bcher-kva.test",
];
/// A route gets some of these, each with one of its values. Many are at the edge of what is allowed.
const KEYS: [(&str, &[&str]); 16] = [
    ("waf_profile", &["'w'", "false"]),
    ("cache_profile", &["'c'"]),
    ("cors_profile", &["'o'"]),
    (
        "allow",
        &[
            "['0.0.0.0/0']",
            "['::/0', '10.0.0.0/8']",
            "['::ffff:10.0.0.1']",
        ],
    ),
    ("deny", &["['192.0.2.1', '192.0.2.1/32']", "false"]),
    ("internal_only", &["true"]),
    ("methods", &["['*']", "['GET', 'PROPFIND']"]),
    ("rate_limit_rps", &["0.02", "0.3", "1", "33.3", "1000000"]),
    ("timeout_secs", &["0", "0.001", "604800"]),
    ("idle_timeout_secs", &["0", "0.001", "86400"]),
    (
        "host_rewrite",
        &["'{upstream}'", "'[::1]:80'", "'a.test:1'"],
    ),
    ("rewrite", &["'/'", "'/a%25b'", "'/a.b/c'"]),
    ("csp", &["''", "\"default-src 'self' 100%\""]),
    ("compress", &["true", "false"]),
    (
        "request_headers",
        &[
            "{ set = { x-a = '%REQ(a)%' } }",
            "{ remove = ['x-b'], add = { x-c = '100%' } }",
        ],
    ),
    (
        "response_headers",
        &[
            "{ set = { cache-control = 'max-age=1' } }",
            "{ add = { link = '<a>; \"%\"' } }",
        ],
    ),
];

fn pick<T: Copy>(rng: &mut TestRng, items: &[T]) -> T {
    items[rng.random_range(0..items.len())]
}

fn route(rng: &mut TestRng, number: usize) -> String {
    let segments = (0..rng.random_range(0..4)).map(|_| format!("/{}", pick(rng, &SEGMENTS)));
    let (segments, end) = (String::from_iter(segments), pick(rng, &["", "/{*rest}"]));
    let mut text = format!("[[route]]\npath = '/{number}{segments}{end}'\n");
    if rng.random_bool(0.3) {
        text += &format!("hosts = ['{}']\n", pick(rng, &HOSTS));
    }
    let targets = [
        "upstream = 'one'",
        "upstream = 'pool'",
        "split = { one = 0, pool = 10000 }",
    ];
    text += &format!("{}\n", pick(rng, &targets));
    for (key, values) in KEYS {
        if rng.random_bool(0.2) {
            text += &format!("{key} = {}\n", pick(rng, values));
        }
    }
    text
}

#[tokio::test]
async fn envoy_takes_every_generated_file_that_passes_the_check() {
    let origin = Origin::saying("ok").await;
    let base = format!(
        "[upstreams]\none = '{0}'\npool = {{ endpoints = ['{0}'], protocol = 'http2' }}
        [waf_profile.w]\n[cache_profile.c]\n[cors_profile.o]\norigins = ['https://*.a.test']\n[compression]\n",
        origin.url()
    );
    let redan = run(&format!("{base}[[route]]\npath = '/'\nupstream = 'one'")).await;
    let is_valid = |routes: &str| {
        redan.write("draft.toml", redan.expand(&(base.clone() + routes)));
        let mut check = std::process::Command::new(crate::REDAN);
        check
            .args(["check", "--config"])
            .arg(redan.path("draft.toml"));
        check.output().unwrap().status.success()
    };
    let apply = async |routes: String| {
        let before = redan.generation().await;
        redan.save(&(base.clone() + &routes));
        let status = eventually("Envoy's answer", async || {
            let status = redan.status().await;
            let is_taken = status["nodes"][0]["generation"].as_u64() > Some(before);
            (is_taken || !status["rejection"].is_null()).then_some(status)
        })
        .await;
        assert!(
            status["rejection"].is_null(),
            "{}\n{routes:.3000}",
            status["rejection"]
        );
    };

    let (mut rng, mut accepted) = (TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]), 0);
    for _ in 0..5 {
        let routes = (0..25).map(|n| route(&mut rng, n));
        let valid = Vec::from_iter(routes.filter(|route| is_valid(route)));
        accepted += valid.len();
        assert!(is_valid(&valid.concat()));
        apply(valid.concat()).await;
    }
    assert!(accepted >= 50, "only {accepted} routes were valid");

    let item = |n| {
        format!(
            "[[route]]\npath = '/api/v1/resource-{n}/{{id}}/items/{{item}}'\nupstream = 'one'\n"
        )
    };
    apply(String::from_iter((0..5000).map(item))).await;
    for (target, status) in [
        ("1/items/2", 200),
        ("1%2F/items/2", 400),
        ("1/items;a/2", 400),
    ] {
        assert_eq!(
            get(redan.http, &format!("/api/v1/resource-999/{target}"))
                .await
                .status,
            status
        );
    }
}

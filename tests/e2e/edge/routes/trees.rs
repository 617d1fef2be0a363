//! Large tables become matcher trees, which must answer as the lists do.

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use redan_harness::{Origin, Redan, raw};

use crate::run;

const HOSTS: [&str; 4] = ["a.test", "a.test.example", "*.a.test", "*"];
const PATHS: [&str; 8] = [
    "/",
    "/api/{*rest}",
    "/api/users/me",
    "/api/users/{id}",
    "/api/{kind}/files/{*rest}",
    "/apiary",
    "/{tenant}/admin",
    "/café/a.b",
];
const SEGMENTS: [&str; 16] = [
    "api",
    "api",
    "API",
    "users",
    "me",
    "7",
    "files",
    "apiary",
    "admin",
    "caf%c3%a9",
    "a.b",
    "a%2eb",
    "api;v=1",
    "api%2Fusers",
    "..",
    "",
];

fn route(host: &str, path: &str, keys: &str) -> String {
    format!(
        "[[route]]\nhosts = ['{host}']\npath = '{path}'\nupstream = 'app'\n{keys}
        response_headers = {{ set = {{ x-route = '{host} {path}' }} }}\n"
    )
}

/// Routes beside and below the others, and hosts with names like theirs, that no probe asks for.
fn padding() -> String {
    let mut text = String::new();
    for number in 0..45 {
        for host in HOSTS {
            for start in ["/api", "/apiary/x", "/api/users/me/x", "/{tenant}/admin/x"] {
                text += &route(host, &format!("{start}{number}/zz"), "");
            }
        }
        text += &route(&format!("a.test{number}"), "/{*rest}", "");
    }
    text
}

async fn answer(redan: &Redan, request: &str) -> (u16, Option<String>) {
    let reply = raw(redan.http, request).await;
    (reply.status, reply.header("x-route").map(String::from))
}

#[tokio::test]
async fn routes_that_a_request_does_not_match_change_nothing_for_it() {
    let origin = Origin::saying("ok").await;
    let mut small = format!("[upstreams]\napp = '{}'\n", origin.url());
    for (row, host) in HOSTS.iter().enumerate() {
        for (column, path) in PATHS
            .iter()
            .enumerate()
            .filter(|(column, _)| *column != row)
        {
            let keys = if column == 3 { "methods = ['GET']" } else { "" };
            small += &route(host, path, keys);
        }
    }
    let large = small.clone() + &padding();
    let (listed, tree) = tokio::join!(run(&small), run(&large));

    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[3; 32]);
    let mut pick = |items: &[&'static str]| items[rng.random_range(0..items.len())];
    let mut outcomes = std::collections::BTreeSet::new();
    for depth in (1..=4).cycle().take(800) {
        let start = pick(&["", "", "/api", "/api/users"]);
        let path =
            String::from_iter((0..depth / 2 + depth % 2).map(|_| format!("/{}", pick(&SEGMENTS))));
        let request = format!(
            "{} {start}{path}{} HTTP/1.1\r\nhost: {}\r\n{}\r\n",
            pick(&["GET", "GET", "GET", "DELETE", "TRACE"]),
            pick(&["", "", "/", "?a=/b"]),
            pick(&[
                "a.test",
                "A.Test:80",
                "a.test.example",
                "b.a.test",
                "a.tes",
                "a.test.",
                "a.test:1:2"
            ]),
            pick(&["", "", "", "", "connection: upgrade\r\nupgrade: other\r\n"]),
        );
        let expected = answer(&listed, &request).await;
        assert_eq!(answer(&tree, &request).await, expected, "{request}");
        outcomes.insert(expected);
    }
    assert!(outcomes.len() > 15, "{outcomes:?}");

    for (host, path) in [
        ("a.test", "/api44/zz"),
        ("a.test4", "/x"),
        ("a.test44", "/x"),
    ] {
        let (_, route) = answer(
            &tree,
            &format!("GET {path} HTTP/1.1\r\nhost: {host}\r\n\r\n"),
        )
        .await;
        assert!(route.unwrap().starts_with(&format!("{host} /")), "{host}");
    }
}

//! Which route a request takes.

use redan_harness::{Origin, Redan, raw};

use crate::run;

/// Gives each route an origin of its own that answers with the route's label.
async fn routed(routes: &[(&'static str, &str, &str)]) -> (Redan, Vec<Origin>) {
    let (mut upstreams, mut tables) = ("[upstreams]\n".to_owned(), String::new());
    let mut origins = Vec::new();
    for (label, host, path) in routes {
        let origin = Origin::saying(label).await;
        upstreams += &format!("{label} = '{}'\n", origin.url());
        tables +=
            &format!("[[route]]\nhosts = ['{host}']\npath = '{path}'\nupstream = '{label}'\n");
        origins.push(origin);
    }
    (run(&(upstreams + &tables)).await, origins)
}

/// Each case is a host, a target, and the label or the status that must come back.
async fn expect(redan: &Redan, cases: &[(&str, &str, &str)]) {
    let mut wrong = Vec::new();
    for (host, target, expected) in cases {
        let reply = raw(
            redan.http,
            format!("GET {target} HTTP/1.1\r\nhost: {host}\r\n\r\n"),
        )
        .await;
        let outcome = match reply.status {
            200 => reply.text(),
            status => status.to_string(),
        };
        if outcome != *expected {
            wrong.push(format!("{host} {target}: {outcome} instead of {expected}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn the_most_specific_path_wins_whatever_the_order() {
    let (redan, _origins) = routed(&[
        ("api", "*", "/api/{*rest}"),
        ("user", "*", "/api/users/{id}"),
        ("files", "*", "/api/users/{id}/files/{*rest}"),
        ("me", "*", "/api/users/me"),
        ("home", "*", "/"),
        ("cafe", "*", "/café menu"),
    ])
    .await;
    let cases = [
        ("/", "home"),
        ("/?q=1", "home"),
        ("/api", "api"),
        ("/api/", "api"),
        ("/api?q=1", "api"),
        ("/api/users", "api"),
        ("/api/users/7", "user"),
        ("/api/users/7/?tab=/x", "user"),
        ("/api/users/me", "me"),
        ("/api/users/me/", "me"),
        ("/api/users/7/posts", "api"),
        ("/api/users/me/files", "files"),
        ("/api/users/7/files/a/b", "files"),
        ("/caf%C3%A9%20menu", "cafe"),
        ("/apiary", "404"),
    ];
    expect(
        &redan,
        &cases.map(|(target, label)| ("a.test", target, label)),
    )
    .await;
}

#[tokio::test]
async fn no_spelling_of_a_path_reaches_another_route() {
    let (redan, origins) = routed(&[
        ("rest", "*", "/{*rest}"),
        ("api", "*", "/api/{*rest}"),
        ("assets", "*", "/_next/static/{*rest}"),
        ("admin", "*", "/orgs/{org}/admin"),
        ("login", "*", "/log-in~.php"),
    ])
    .await;
    let cases = [
        ("//api/x", "308"),
        ("/./api/x", "api"),
        ("/x/../api/x", "api"),
        ("/../api/x", "api"),
        ("/_next/static/../../api/x", "api"),
        ("/_next/static/%2e%2e/.%2E/api/x", "api"),
        ("/_next/static/..\\..\\api/x", "api"),
        ("/api\\x", "api"),
        ("/API/x", "api"),
        ("/%61p%69/x", "api"),
        ("/%5fnext/static/x", "assets"),
        ("/log%2din%7e.php", "login"),
        ("http://a.test/api/x", "api"),
        ("/api%2fx", "400"),
        ("/api%5Cx", "400"),
        ("/%2fapi/x", "400"),
        ("/api;v=1/x", "400"),
        ("/api%3bv=1/x", "400"),
        ("/;v=1/api/x", "400"),
        ("/api#/x", "400"),
        ("/log-in~.php;v=1", "400"),
        ("/log-in~.php/;v=1", "400"),
        ("/orgs/a%2fadmin", "400"),
        ("/_next/static/..%2f..%2fapi/x", "400"),
        ("/_next/static/x%2f%2e%2e%2f%2e%2e%2f%2e%2e%2fapi", "400"),
        ("/x/..%3b/api/x", "400"),
        // Where no route looks at them, the same characters are ordinary.
        ("/shop;jsessionid=1", "rest"),
        ("/@scope%2fpackage", "rest"),
        ("/orgs/a;v=1/admin", "admin"),
        ("/api/x?next=..%2f..%2f;", "api"),
        ("/api/y/../projects//a%2Fb;v=1", "api"),
    ];
    expect(
        &redan,
        &cases.map(|(target, label)| ("a.test", target, label)),
    )
    .await;
    assert_eq!(origins[1].last().target, "/api/projects//a%2Fb;v=1");

    // Some versions of Envoy resolve these, and the others leave them to be refused.
    for (target, label) in [
        ("/log-in~%2ephp", "login"),
        ("/_next/static/..;/..;/api/x", "api"),
    ] {
        let reply = raw(
            redan.http,
            format!("GET {target} HTTP/1.1\r\nhost: a\r\n\r\n"),
        )
        .await;
        assert!(reply.status == 400 || reply.text() == label, "{reply:?}");
    }
}

#[tokio::test]
async fn the_most_specific_host_wins_and_hides_no_other_path() {
    let (redan, origins) = routed(&[
        ("rest", "*", "/{*rest}"),
        ("deep", "*", "/app/deep"),
        ("wide", "*.example.test", "/app/{*rest}"),
        ("docs", "*.example.test", "/docs"),
        ("narrow", "*.eu.example.test", "/app/{*rest}"),
        ("shop", "Shop.Example.Test.", "/app/{*rest}"),
    ])
    .await;
    let cases = [
        ("shop.example.test", "/app/deep", "shop"),
        ("shop.example.test", "/docs", "docs"),
        ("shop.example.test", "/other", "rest"),
        ("a.example.test", "/app", "wide"),
        ("a.eu.example.test", "/app", "narrow"),
        ("a.eu.example.test", "/docs", "docs"),
        ("example.test", "/app", "rest"),
        ("[::1]:8080", "/app/deep", "deep"),
        ("other.test", "http://shop.example.test/app", "shop"),
        ("shop.example.test..", "/app", "400"),
        ("shop.example.test:1:2", "/app", "400"),
        ("me@shop.example.test", "/app", "400"),
        ("sh%6fp.example.test", "/app", "400"),
        ("SHOP.example.TEST", "/app", "shop"),
        ("shop.example.test.", "/app", "shop"),
        ("shop.example.test:", "/app", "shop"),
        ("shop.example.test.:8443", "/app", "shop"),
    ];
    expect(&redan, &cases).await;
    assert_eq!(
        origins[5].last().header("host"),
        Some("shop.example.test:8443")
    );
}

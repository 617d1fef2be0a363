//! The headers that every response gets.

use redan_harness::http::Response;
use redan_harness::{Client, Origin, Reply, Version, request, until};

use crate::site;

const DEFAULTS: [(&str, &str); 5] = [
    ("strict-transport-security", "max-age=63072000"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "SAMEORIGIN"),
    ("referrer-policy", "strict-origin-when-cross-origin"),
    (
        "permissions-policy",
        "camera=(self), microphone=(self), geolocation=(self)",
    ),
];
const CSP: &str = "content-security-policy";
const NEVER: [&str; 5] = [
    "server",
    "keep-alive",
    "proxy-connection",
    "proxy-authenticate",
    "connection",
];

fn all<'a>(reply: &'a Reply, name: &str) -> Vec<&'a str> {
    let values = reply.headers.get_all(name).into_iter();
    values.map(|value| value.to_str().unwrap()).collect()
}

fn config(origin: &Origin, csp: &str, more: &str) -> String {
    format!(
        "[server]\nlisten_https = '$HTTPS'\nworkers = 1\n[tls]\ncert_path = 'tls.crt'\nkey_path = 'tls.key'\n\
         [upstreams]\napp = '{}'\ndown = '{}'\n[waf_profile.p]\n[cache_profile.c]\n\
         [[route]]\npath = '/app/{{*rest}}'\nupstream = 'app'\nwaf_profile = 'p'\ncache_profile = 'c'\ncsp = \"\"\"{csp}\"\"\"\n\
         [[route]]\npath = '/site/{{*rest}}'\nmode = 'static'\nroot = 'public'\ncsp = \"\"\"{csp}\"\"\"\n\
         [[route]]\npath = '/down'\nupstream = 'down'\n\
         [[route]]\npath = '/own'\nupstream = 'app'\ncsp = ''\n{more}",
        origin.url(),
        redan_harness::free_address(),
    )
}

#[tokio::test]
async fn every_kind_of_response_has_each_header_once() {
    let origin = Origin::scripted(async |seen| {
        let mut response = Response::builder()
            .header("etag", "\"1\"")
            .header(CSP, "img-src *");
        for name in &NEVER[..4] {
            response = response.header(*name, "origin");
        }
        response = match seen.target.as_str() {
            "/own" => response.header("x-frame-options", "DENY"),
            "/app/checked" if seen.header("if-none-match").is_some() => response.status(304),
            "/app/checked" => response.header("cache-control", "no-cache"),
            _ => response.header("cache-control", "max-age=600"),
        };
        response.body("content".into()).unwrap()
    })
    .await;
    let site = site(&config(
        &origin,
        "default-src 'self';\r\n   report-uri /a%20b%REQ(host)% ",
        "",
    ));
    std::fs::create_dir(site.path("public")).unwrap();
    site.write("public/index.html", "<p>");
    let redan = site.run().await;
    let connect = async || {
        Client::connect_tls(redan.https, Version::Http1, &redan.certificate)
            .await
            .unwrap()
    };
    let mut client = connect().await;

    let none: &[(&str, &str)] = &[];
    for (method, target, headers, status) in [
        ("GET", "/app/page", none, 200),
        ("GET", "/app/page", none, 200),
        ("GET", "/app/page", &[("if-none-match", "\"1\"")], 304),
        ("GET", "/app/page", &[("range", "bytes=0-1")], 206),
        ("GET", "/app/checked", none, 200),
        ("GET", "/app/checked", none, 200),
        ("GET", "/app/checked", none, 200),
        ("GET", "/app/page?id=1'%20or%20'1'='1", none, 400),
        ("GET", "/site/", none, 200),
        ("GET", "/site/missing", none, 404),
        ("GET", "/down", none, 503),
        ("GET", "/nowhere", none, 404),
        ("TRACE", "/down", none, 405),
    ] {
        let reply = client.send(request(method, target, headers, "")).await;
        assert_eq!(reply.status, status, "{target}");
        for (name, value) in DEFAULTS {
            assert_eq!(all(&reply, name), [value], "{target} {reply:?}");
        }
        let has_csp = target.starts_with("/app") || target.starts_with("/site");
        let csp = has_csp.then_some("default-src 'self'; report-uri /a%20b%REQ(host)%");
        assert_eq!(all(&reply, CSP), csp.as_slice(), "{target} {reply:?}");
        assert_eq!(all(&reply, "x-request-id").len(), 1, "{target} {reply:?}");
        assert!(
            NEVER.iter().all(|name| reply.header(name).is_none()),
            "{target} {reply:?}"
        );
    }
    let pages = || {
        origin
            .seen()
            .iter()
            .filter(|seen| seen.target == "/app/page")
            .count()
    };
    assert_eq!(pages(), 1);
    let own = client.get("/own").await;
    assert_eq!(all(&own, "x-frame-options"), ["DENY"]);
    assert_eq!(all(&own, CSP), ["img-src *"]);

    let table = "[security_headers]\nhsts_include_subdomains = true\nhsts_preload = true\n\
                 frame_options = ''\nkeep_server = true\ncsp = 'sandbox'\n";
    redan
        .reload(&config(&origin, "script-src 'none' ", table))
        .await;
    until("the new routes", async || {
        client.get("/down").await.header(CSP) == Some("sandbox")
    })
    .await;
    for _ in 0..2 {
        let reply = client.get("/app/page").await;
        assert_eq!(
            all(&reply, DEFAULTS[0].0),
            ["max-age=63072000; includeSubDomains; preload"]
        );
        assert_eq!(all(&reply, CSP), ["script-src 'none'"]);
        assert_eq!(reply.header("x-frame-options"), None);
        assert_eq!(all(&reply, "server"), ["origin"]);
    }
    assert_eq!(all(&client.get("/own").await, CSP), ["img-src *"]);
}

//! HTTP/3 and early data.

use redan_harness::{Client, Origin, Reply, Site, Version, until};

use super::pki::{ecdsa, install, named, self_signed};
use super::quic::{connect, request};
use super::{DEFAULT_PAIR, HTTPS, mirror};
use crate::{single_route, site};

const JSON: [(&str, &str); 1] = [("content-type", "application/json")];
const ATTACK: &str = r#"{"q": "1' or '1'='1"}"#;
const LIMIT: usize = 3 << 20;

fn config(origin: &Origin, server: &str, tls: &str) -> String {
    format!(
        "{HTTPS}{server}\n{DEFAULT_PAIR}{tls}\n{}waf_profile = 'p'\ncache_profile = 'p'
        [cache_profile.p]\n[waf_profile.p]\nmax_body_mb = 3",
        single_route(origin)
    )
}

fn site_with_p256(config: &str) -> Site {
    let mut site = site(config);
    site.certificate = self_signed(named(&["localhost"]), ecdsa());
    install(&site, "tls", &site.certificate);
    site
}

fn statuses(replies: &[Reply]) -> Vec<u16> {
    replies.iter().map(|reply| reply.status).collect()
}

fn alt_svc(reply: &Reply) -> Vec<&str> {
    let values = reply.headers.get_all("alt-svc").iter();
    values.map(|value| value.to_str().unwrap()).collect()
}

#[tokio::test]
async fn both_filters_work_over_http3_and_every_reply_advertises_it_once() {
    let origin = mirror().await;
    let site = site_with_p256("");
    let second = install(
        &site,
        "second.test",
        &self_signed(named(&["second.test"]), ecdsa()),
    );
    site.save(&config(&origin, "", &second));
    let redan = site.run().await;
    let advertised = async |port: u16| {
        let value = format!("h3=\":{port}\"; ma=86400");
        until("the advertisement", async || {
            let client = Client::connect_tls(redan.https, Version::Http2, &redan.certificate);
            alt_svc(&client.await.unwrap().get("/").await) == [&value]
        })
        .await;
        value
    };
    redan
        .reload(&config(
            &origin,
            "http3 = true\ntrusted_proxies = 1",
            &second,
        ))
        .await;
    let value = advertised(redan.https.port()).await;

    let text = [("content-type", "text/plain")];
    let padded = format!(r#"{{"pad": "{}", {}"#, "x".repeat(100_000), &ATTACK[1..]);
    let before = origin.count();
    let requests = [
        request("GET", "/public", &[("x-forwarded-for", "192.0.2.1")], ""),
        request("GET", "/public", &[], ""),
        request(
            "GET",
            "/?q=1'%20or%20'1'='1",
            &[("x-forwarded-for", "192.0.2.1")],
            "",
        ),
        request("POST", "/", &JSON, ATTACK),
        request("POST", "/", &JSON, &padded),
        request("PUT", "/", &text, &"x".repeat(LIMIT)),
        request("PUT", "/", &text, &"x".repeat(LIMIT + 1)),
    ];
    let mut replies = connect(&redan, "localhost", &[], &requests).await.replies;
    assert_eq!(statuses(&replies), [200, 200, 400, 400, 400, 200, 413]);
    assert!(replies[1].header("cache-status").unwrap().contains("hit"));
    assert_eq!(replies[1].text(), "anonymous");
    assert!(
        replies[6].json()["request_id"].is_string(),
        "the limit is the WAF's"
    );
    let seen = &origin.seen()[before..];
    assert_eq!(
        Vec::from_iter(seen.iter().map(|seen| seen.body.len())),
        [0, LIMIT]
    );
    assert_eq!(seen[0].header("x-forwarded-proto"), Some("https"));
    let blocked = redan
        .audit_with(replies[2].json()["request_id"].as_str().unwrap())
        .await;
    assert_eq!(
        blocked["client"], "127.0.0.1",
        "hops are not counted on QUIC"
    );

    replies.extend(
        connect(&redan, "second.test", &[], &requests[..1])
            .await
            .replies,
    );
    for version in [Version::Http1, Version::Http2] {
        let client = Client::connect_tls(redan.https, version, &redan.certificate);
        let mut client = client.await.unwrap();
        for target in ["/unmarked", "/unmarked", "/?q=1'%20or%20'1'='1"] {
            replies.push(client.get(target).await);
        }
    }
    for reply in &replies {
        assert_eq!(alt_svc(reply), [&value], "{reply:?}");
    }

    redan
        .reload(&config(
            &origin,
            "http3 = true\nalt_svc_port = 443",
            &second,
        ))
        .await;
    advertised(443).await;
}

#[tokio::test]
async fn an_unsafe_method_in_early_data_gets_425_and_has_no_effect() {
    let origin = mirror().await;
    let redan = site_with_p256(&config(&origin, "http3 = true", ""))
        .run()
        .await;
    let stored = request("GET", "/public", &[], "");
    let first = connect(&redan, "localhost", &[], std::slice::from_ref(&stored)).await;
    assert!(!first.early_data_accepted);
    assert_eq!(origin.last().header("early-data"), None);

    let denial = [("early-data", "0")];
    let early = [
        request("GET", "/safe", &denial, ""),
        request("DELETE", "/public", &[], ""),
        request("PUT", "/public", &denial, "text"),
        request("POST", "/public", &JSON, ATTACK),
    ];
    let later = [stored, request("POST", "/again", &[], "text")];
    let second = connect(&redan, "localhost", &early, &later).await;
    assert!(second.early_data_accepted);
    assert_eq!(statuses(&second.replies), [200, 425, 425, 425, 200, 200]);
    let seen = origin.seen();
    let marks = Vec::from_iter(
        seen.iter()
            .map(|seen| (&*seen.target, seen.header("early-data"))),
    );
    assert_eq!(
        marks,
        [("/public", None), ("/safe", Some("1")), ("/again", None)]
    );

    // As a proxy in front would pass them on.
    let client = Client::connect_tls(redan.https, Version::Http1, &redan.certificate);
    let mut client = client.await.unwrap();
    for (method, status) in [("OPTIONS", 200), ("PATCH", 425)] {
        let marked = redan_harness::request(method, "/", &[("early-data", "1")], "");
        assert_eq!(client.send(marked).await.status, status);
    }
    assert_eq!(origin.last().header("early-data"), Some("1"));

    redan
        .reload(&config(&origin, "http3 = true", "early_data = false"))
        .await;
    until("early data to be refused twice in a row", async || {
        let refused = async || {
            !connect(&redan, "localhost", &[], &later)
                .await
                .early_data_accepted
        };
        refused().await && refused().await
    })
    .await;
}

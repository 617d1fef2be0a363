//! Who the client is, and what the upstream is told.

use redan_harness::{Client, Origin, Redan, Seen, Version, get, request, send};

use crate::{run, single_route};

fn config(origin: &Origin, server: &str) -> String {
    format!(
        "[server]\nlisten_http = '$HTTP'\nworkers = 1\n{server}\n{}",
        single_route(origin)
    )
}

async fn from(peer: &str, headers: &[(&str, &str)], redan: &Redan, origin: &Origin) -> Seen {
    let mut client = Client::connect_from(peer.parse().unwrap(), redan.http, Version::Http1).await;
    assert_eq!(
        client.send(request("GET", "/", headers, "")).await.status,
        200
    );
    origin.last()
}

/// Each case is the peer, its `X-Forwarded-For`, and the client's real address.
async fn expect_clients(trusted_proxies: &str, cases: &[(&str, &str, &str)]) {
    let origin = Origin::saying("ok").await;
    let server = format!("xff_mode = 'rewrite'\ntrusted_proxies = {trusted_proxies}");
    let waf =
        "waf_profile = 'all'\nwaf_shadow = true\n[waf_profile.all]\ndeny_patterns = ['logged']";
    let redan = run(&(config(&origin, &server) + waf)).await;
    for (peer, forwarded_for, client) in cases {
        let seen = from(
            peer,
            &[("x-forwarded-for", forwarded_for), ("x-note", "logged")],
            &redan,
            &origin,
        )
        .await;
        assert_eq!(
            seen.header("x-forwarded-for"),
            Some(*client),
            "{forwarded_for}"
        );
        let record = redan.audit_with(seen.header("x-request-id").unwrap()).await;
        assert_eq!(record["client"], *client);
    }
}

#[tokio::test]
async fn the_client_is_the_last_address_outside_the_trusted_networks() {
    let padded = "203.0.113.9:1, ".repeat(200) + "192.0.2.1:4711, 10.1.2.3";
    let cases = [
        ("127.0.0.3", "192.0.2.1", "127.0.0.3"),
        ("127.0.0.2", "192.0.2.1", "192.0.2.1"),
        ("127.0.0.2", "203.0.113.9, 192.0.2.1", "192.0.2.1"),
        ("127.0.0.2", "203.0.113.9, 192.0.2.1, 10.1.2.3", "192.0.2.1"),
        (
            "127.0.0.2",
            "203.0.113.9, 2001:db8::1, fd00::2",
            "2001:db8::1",
        ),
        ("127.0.0.2", "nonsense, 192.0.2.1", "192.0.2.1"),
        ("127.0.0.2", "192.0.2.1, ::ffff:10.1.2.3", "192.0.2.1"),
        ("127.0.0.2", "192.0.2.1:4711", "192.0.2.1"),
        ("127.0.0.2", "[2001:db8::1]:4711", "2001:db8::1"),
        (
            "127.0.0.2",
            "[2001:db8::1], 10.1.2.3:80, [fd00::2]:80",
            "2001:db8::1",
        ),
        ("127.0.0.2", &padded, "192.0.2.1"),
        ("127.0.0.2", "", "127.0.0.2"),
    ];
    expect_clients(
        "['127.0.0.2', '10.0.0.0/8', '10.1.0.0/16', 'fd00::/8']",
        &cases,
    )
    .await;
}

#[tokio::test]
async fn the_client_is_found_by_counting_hops() {
    let chain = "203.0.113.9, 2001:db8::1, 10.1.2.3";
    for (hops, client) in [("0", "127.0.0.2"), ("1", "10.1.2.3"), ("2", "2001:db8::1")] {
        expect_clients(hops, &[("127.0.0.2", chain, client)]).await;
    }
}

#[tokio::test]
async fn no_spelling_of_the_header_makes_the_proxy_the_client() {
    let origin = Origin::saying("ok").await;
    for trusted in ["['127.0.0.1']", "1"] {
        let server = format!("trusted_proxies = {trusted}\ndeny = ['203.0.113.9', '2001:db8::9']");
        let redan = run(&config(&origin, &server)).await;
        let status = async |forwarded_for: &str| {
            let headers = [("x-forwarded-for", forwarded_for)];
            send(redan.http, request("GET", "/", &headers, ""))
                .await
                .status
        };
        for before in ["", ",", "1.1.1.1,", "x, ", "[::1]:1,", "é,"] {
            for count in [1, 19, 20, 21, 500] {
                let before = before.repeat(count);
                for denied in ["203.0.113.9", "203.0.113.9:4711", "[2001:db8::9]:4711"] {
                    let header = before.clone() + denied;
                    assert_eq!(status(&header).await, 403, "{trusted}: {header}");
                }
                if before.is_ascii() {
                    let header = before + "203.0.113.8:4711";
                    assert_eq!(status(&header).await, 200, "{trusted}: {header}");
                }
            }
        }
        for unreadable in [
            "unknown",
            "192.0.2.1, unknown",
            "192.0.2.1 x",
            "192.0.2.256",
            "fd00::1%00000000000000000000000000000000000001, unknown",
        ] {
            let headers = [
                ("x-forwarded-for", unreadable),
                ("x-redan-sender", "192.0.2.1"),
            ];
            let reply = send(redan.http, request("GET", "/", &headers, "")).await;
            assert_eq!(reply.status, 403, "{trusted}: {unreadable}");
            assert_eq!(reply.text(), "unreadable X-Forwarded-For\n");
        }
        assert_eq!(get(redan.http, "/").await.status, 200);
        assert_eq!(origin.last().header("x-redan-sender"), None);
    }
}

#[tokio::test]
async fn only_a_trusted_proxy_describes_the_original_request() {
    let origin = Origin::saying("ok").await;
    let server = "trusted_proxies = ['127.0.0.2']";
    let redan = run(&config(&origin, server)).await;
    let claims = [
        ("x-forwarded-host", "other.test"),
        ("X_Forwarded_Host", "other.test"),
        ("x-forwarded-proto", "https"),
        ("x-forwarded-port", "1"),
        ("forwarded", "host=other.test"),
        ("x-real-ip", "192.0.2.1"),
        ("x-request-id", "chosen"),
        ("x-envoy-original-path", "/other"),
        ("x-original-url", "/other"),
    ];
    let direct = from("127.0.0.3", &claims, &redan, &origin).await;
    let proxied = from("127.0.0.2", &claims, &redan, &origin).await;
    for (name, value) in claims {
        assert_ne!(direct.header(name), Some(value), "{name}");
        assert_eq!(
            proxied.header(name) == Some(value),
            value != "/other",
            "{name}"
        );
    }
    assert_eq!(direct.header("x-forwarded-proto"), Some("http"));
    assert_eq!(direct.header("x-forwarded-for"), Some("127.0.0.3"));

    let chain = [("x-forwarded-for", "192.0.2.1")];
    let appended = from("127.0.0.2", &chain, &redan, &origin).await;
    assert_eq!(
        appended.header("x-forwarded-for"),
        Some("192.0.2.1,127.0.0.2")
    );
    redan
        .reload(&config(&origin, &format!("{server}\nxff_mode = 'drop'")))
        .await;
    let dropped = from("127.0.0.2", &chain, &redan, &origin).await;
    assert_eq!(dropped.header("x-forwarded-for"), None);
}

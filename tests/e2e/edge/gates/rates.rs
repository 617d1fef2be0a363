use redan_harness::{Client, Origin, Redan, Version, until};
use serde_json::json;

use super::issuer::{Key, LOCAL};
use super::{Headers, XFF, ask, budget, from, gateway, lines};
use crate::{run, site};

/// How many of so many equal requests pass. Each has a new connection, so both workers take some.
async fn passing(
    tries: usize,
    peer: u8,
    redan: &Redan,
    target: &str,
    headers: Headers<'_>,
) -> usize {
    let mut passed = 0;
    for _ in 0..tries {
        match from(peer, redan, target, headers).await.status {
            200 => passed += 1,
            status => assert_eq!(status, 429),
        }
    }
    passed
}

#[tokio::test]
async fn a_client_has_one_budget_per_route_and_one_for_the_server() {
    let origin = Origin::saying("ok").await;
    let login = format!("hosts = ['a.test', 'b.test']\n{}", budget(4));
    let (twin, slow) = (budget(4), "rate_limit_rps = 0.0001");
    let mut routes = vec![
        ("/login", &*login),
        ("/twin", &twin),
        ("/slow", slow),
        ("/open", ""),
    ];
    routes.push(("/fast", "rate_limit_rps = 2"));
    let redan = run(&gateway(&origin, &budget(30), &routes)).await;

    let spellings = [
        ("/login", "a.test"),
        ("/login/", "b.test"),
        ("/LOGIN", "A.test:1"),
        ("/./login?a", "b.test."),
    ];
    for expected in [200, 429] {
        for (path, host) in spellings {
            assert_eq!(
                ask(&redan, path, &[("host", host)]).await.status,
                expected,
                "{host}{path}"
            );
        }
    }
    let refused = ask(&redan, "/login", &[("host", "a.test"), (XFF, "192.0.2.1")]).await;
    assert_eq!(
        (refused.status, &*refused.text()),
        (429, "too many requests\n")
    );
    assert_eq!(lines(&refused, "retry-after"), ["1000"]);
    assert_eq!(origin.count(), 4);
    assert_eq!(passing(5, 1, &redan, "/twin", &[]).await, 4);
    assert_eq!(passing(5, 2, &redan, "/twin", &[]).await, 4);
    assert_eq!(ask(&redan, "/slow", &[]).await.header("retry-after"), None);
    assert_eq!(
        lines(&ask(&redan, "/slow", &[]).await, "retry-after"),
        ["10000"]
    );

    for _ in 0..20 {
        assert_eq!(from(3, &redan, "/nowhere", &[]).await.status, 404);
    }
    assert_eq!(passing(15, 3, &redan, "/open", &[]).await, 10);
    assert_eq!(
        lines(&from(3, &redan, "/nowhere", &[]).await, "retry-after"),
        ["1000"]
    );

    // Envoy's own default would forget a client after twenty others.
    for peer in 100..150 {
        assert_eq!(from(peer, &redan, "/twin", &[]).await.status, 200);
    }
    let mut open = Client::connect_from([127, 0, 0, 4].into(), redan.http, Version::Http1).await;
    assert_eq!(open.get("/open").await.status, 200);
    routes.push(("/new", "deny = ['192.0.2.0/24']"));
    redan.reload(&gateway(&origin, &budget(30), &routes)).await;
    assert_eq!(open.get("/new").await.status, 200);
    assert_eq!(from(2, &redan, "/twin", &[]).await.status, 429);
    assert_eq!(from(3, &redan, "/open", &[]).await.status, 429);

    redan.reload(&gateway(&origin, "", &routes[3..])).await;
    assert_eq!(open.get("/new").await.status, 200);
    assert_eq!(passing(40, 3, &redan, "/open", &[]).await, 40);
    until("a refusal", async || {
        ask(&redan, "/fast", &[]).await.status == 429
    })
    .await;
    until("a refill", async || {
        ask(&redan, "/fast", &[]).await.status == 200
    })
    .await;
}

#[tokio::test]
async fn only_a_trusted_proxy_says_who_the_client_is() {
    let origin = Origin::saying("ok").await;
    let config = |server: &str| {
        gateway(
            &origin,
            &format!("{server}\n{}", budget(3)),
            &[("/r", &budget(2)), ("/s", "")],
        )
    };
    let redan = run(&config("trusted_proxies = 1")).await;
    // Two names of one client, and another client.
    let clients = [
        ("192.0.2.1", "198.51.100.1, 192.0.2.1", "192.0.2.2"),
        ("2001:db8:0:1::1", "2001:db8:0:1:f::2", "2001:db8:0:2::1"),
        (
            "::ffff:192.0.2.3",
            "192.0.2.9, ::ffff:192.0.2.3",
            "::ffff:192.0.2.4",
        ),
    ];
    for (first, second, other) in clients {
        assert_eq!(passing(2, 1, &redan, "/r", &[(XFF, first)]).await, 2);
        assert_eq!(
            passing(1, 2, &redan, "/r", &[(XFF, second)]).await,
            0,
            "{second}"
        );
        assert_eq!(
            passing(1, 2, &redan, "/s", &[(XFF, second)]).await,
            0,
            "{second}"
        );
        assert_eq!(
            passing(3, 1, &redan, "/r", &[(XFF, other)]).await,
            2,
            "{other}"
        );
    }

    for (server, client) in [
        ("trusted_proxies = 2", "192.0.2.10"),
        (
            "trusted_proxies = ['127.0.0.1', '10.0.0.0/8']",
            "192.0.2.11",
        ),
    ] {
        redan.reload(&config(server)).await;
        for (forged, expected) in [(1, 200), (2, 200), (3, 429)] {
            let chain = format!("198.51.100.{forged}, {client}, 10.0.0.{forged}");
            assert_eq!(
                ask(&redan, "/r", &[(XFF, &chain)]).await.status,
                expected,
                "{server}"
            );
        }
    }
    for (forged, expected) in [
        ("192.0.2.20", 200),
        ("192.0.2.21", 200),
        ("192.0.2.22", 429),
    ] {
        assert_eq!(
            from(9, &redan, "/r", &[(XFF, forged)]).await.status,
            expected
        );
    }

    redan
        .reload(&config("trusted_proxies = 1\nipv6_prefix = 48"))
        .await;
    assert_eq!(
        passing(2, 1, &redan, "/r", &[(XFF, "2001:db8:5:1::1")]).await,
        2
    );
    assert_eq!(
        passing(1, 1, &redan, "/r", &[(XFF, "2001:db8:5:2::1")]).await,
        0
    );
    assert_eq!(
        passing(1, 1, &redan, "/r", &[(XFF, "2001:db8:6::1")]).await,
        1
    );
}

#[tokio::test]
async fn a_header_or_a_claim_names_the_client_and_the_address_bounds_invented_ones() {
    let origin = Origin::saying("ok").await;
    let by_header =
        budget(2) + "rate_limit_key = 'header:X-Api-Key'\nrate_limit_keys_per_address = 8";
    let by_claim = budget(2) + "rate_limit_key = 'claim:org.id'\nauth_profile = 'p'";
    let guarded = budget(2) + "auth_profile = 'p'";
    let routes = [
        ("/header", &*by_header),
        ("/claim", &by_claim),
        ("/guarded", &guarded),
    ];
    let site = site(&format!(
        "{}[auth_profile.p]\n{LOCAL}",
        gateway(&origin, "", &routes)
    ));
    let key = Key::generate();
    site.write("keys.json", key.jwks());
    let redan = site.run().await;

    assert_eq!(
        passing(1, 1, &redan, "/header", &[("x-api-key", "a")]).await,
        1
    );
    assert_eq!(
        passing(3, 2, &redan, "/header", &[("x-api-key", "a")]).await,
        1
    );
    assert_eq!(
        passing(3, 2, &redan, "/header", &[("x-api-key", "b")]).await,
        2
    );
    assert_eq!(passing(3, 2, &redan, "/header", &[]).await, 2);
    let long = "k".repeat(257);
    let unusable: [Headers; 3] = [
        &[("x-api-key", &long)],
        &[("x-api-key", "")],
        &[("x-api-key", &long), ("x-api-key", "c")],
    ];
    for headers in unusable {
        assert_eq!(
            passing(1, 2, &redan, "/header", headers).await,
            0,
            "{headers:?}"
        );
    }
    let mut passed = 0;
    for invented in 0..25 {
        passed += passing(
            1,
            3,
            &redan,
            "/header",
            &[("x-api-key", &invented.to_string())],
        )
        .await;
    }
    assert_eq!(passed, 16);

    for (peer, claims, expected) in [
        (1, json!({"org": {"id": 12_345_678_901_u64}, "sub": "a"}), 2),
        (2, json!({"org": {"id": 12_345_678_901_u64}, "sub": "b"}), 0),
        (1, json!({"org": {"id": 12_345_678_902_u64}}), 2),
        (1, json!({"sub": "c"}), 2),
        (1, json!({"sub": "d"}), 0),
        (2, json!({"sub": "d"}), 2),
    ] {
        let token = key.bearer(claims.clone());
        let headers = [
            ("authorization", &*token),
            ("x-redan-rate-key", &token[token.len() - 20..]),
        ];
        assert_eq!(
            passing(3, peer, &redan, "/claim", &headers).await,
            expected,
            "{claims}"
        );
    }
    assert_eq!(origin.last().header("x-redan-rate-key"), None);

    for expected in [401, 401, 429] {
        let guess = [("authorization", "Bearer a.b.c")];
        assert_eq!(ask(&redan, "/guarded", &guess).await.status, expected);
    }
}

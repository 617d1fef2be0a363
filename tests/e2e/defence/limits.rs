//! Rate limits that all Envoys count together.

use std::net::SocketAddr;

use redan_harness::http::HeaderValue;
use redan_harness::{Envoy, Origin, Signal, Valkey, get, request, send, until};
use serde_json::{Value, json};

use super::{Pair, XFF, cli, from, gateway, status};
use crate::edge::gates::issuer::Key;
use crate::site;

/// No test here is about how quickly a busy machine answers.
const PATIENT: &str = "rate_limit_timeout_ms = 5000\n";
const CLOSED: &str = "rate_limit_on_failure = 'closed'\n";

/// So many requests at once, and the next one after 1,000 seconds.
fn budget(requests: u32) -> String {
    format!(
        "rate_limit_scope = 'global'\nrate_limit_rps = 0.001\nrate_limit_window_secs = {requests}000\n"
    )
}

/// How many of so many requests to each node get 200. The others must get 429.
async fn served(
    nodes: &[SocketAddr],
    count: usize,
    target: &'static str,
    client: &'static str,
) -> usize {
    let mut replies = tokio::task::JoinSet::new();
    for &node in nodes.iter().cycle().take(count * nodes.len()) {
        replies.spawn(async move { from(9, node, target, &[(XFF, client)]).await.status });
    }
    let statuses = replies.join_all().await;
    assert!(
        statuses.iter().all(|status| [200, 429].contains(status)),
        "{statuses:?}"
    );
    statuses.into_iter().filter(|status| *status == 200).count()
}

#[tokio::test]
async fn two_envoys_on_two_replicas_spend_one_budget() {
    let origin = Origin::saying("ok").await;
    let routes = [
        ("/each", budget(40)),
        ("/all", budget(30) + "rate_limit_key = 'route'"),
        (
            "/keyed",
            budget(2) + "rate_limit_key = 'header:x-key'\nrate_limit_keys_per_address = 3",
        ),
        ("/closed", budget(80) + CLOSED),
    ];
    let routes = routes.each_ref().map(|(path, keys)| (*path, keys.as_str()));
    let config = gateway(
        &origin,
        &format!("{PATIENT}trusted_proxies = ['127.0.0.9']"),
        &routes,
    );
    let Some(mut pair) = Pair::start(&config).await else {
        return;
    };
    let nodes = pair.addresses();
    assert_eq!(served(&nodes, 50, "/each", "192.0.2.1").await, 40);
    assert_eq!(served(&nodes, 1, "/each", "::ffff:192.0.2.1").await, 0);
    assert_eq!(served(&nodes, 15, "/each", "2001:db8::1").await, 30);
    assert_eq!(served(&nodes, 15, "/each", "2001:db8::2").await, 10);
    assert_eq!(served(&nodes, 10, "/all", "192.0.2.1").await, 20);
    assert_eq!(served(&nodes, 10, "/all", "192.0.2.2").await, 10);
    let refused = from(2, nodes[0], "/all", &[]).await;
    assert_eq!(refused.text(), "too many requests\n");
    assert!((800..=1000).contains(&refused.header("retry-after").unwrap().parse().unwrap()));

    // A key that is not UTF-8 is counted too, and new keys end with the address's three budgets.
    let mut statuses = Vec::new();
    for (turn, key) in [0xff, 0xff, 0xff, b'a', b'b', b'c', b'd', b'e']
        .into_iter()
        .enumerate()
    {
        let mut keyed = request("GET", "/keyed", &[], "");
        keyed
            .headers_mut()
            .insert("x-key", HeaderValue::from_bytes(&[key]).unwrap());
        statuses.push(send(nodes[turn % 2], keyed).await.status);
    }
    assert_eq!(statuses, [200, 200, 429, 200, 200, 200, 200, 429]);

    pair.valkey.kill().await;
    let closed = get(nodes[0], "/closed").await;
    assert_eq!(
        (closed.status, &*closed.text()),
        (503, "rate limit unavailable\n")
    );
    assert_eq!(get(nodes[0], "/all").await.status, 200);
    pair.valkey.start_again().await;
    until("the counts", async || {
        get(nodes[0], "/all").await.status == 429
    })
    .await;
    let errors = r#"redan_global_limit_errors_total{node="a"}"#;
    until("the metric", async || {
        pair.replicas[0].metric(errors).await >= 2
    })
    .await;
}

#[tokio::test]
async fn an_envoy_goes_on_with_the_other_replica_and_a_frozen_one_hangs_nothing() {
    let (origin, Some(valkey)) = (Origin::saying("ok").await, Valkey::start().await) else {
        return;
    };
    let routes = [("/", &*budget(1)), ("/closed", &(budget(80) + CLOSED))];
    let config = gateway(&origin, "rate_limit_timeout_ms = 300", &routes) + &valkey.table();
    let first = site(&config).serve().await;
    let (at, same_listener) = (first.http, config.replace("$HTTP", &first.http.to_string()));
    let second = site(&same_listener).serve().await;
    let [one, other] = [first.xds, second.xds].map(|address| address.to_string());
    let envoy =
        Envoy::start(&cli(&first, "bootstrap", &["--xds", &one, "--xds", &other]).await).await;
    until("the limit", async || status(1, at).await == 429).await;

    first.kill().await;
    second.accepted(1).await;
    cli(&second, "ban", &["127.0.0.2"]).await;
    until("the ban", async || status(2, at).await == 403).await;
    until("the limit", async || status(1, at).await == 429).await;
    until("its report", async || {
        second.status().await["nodes"][0]["report_age_secs"].is_u64()
    })
    .await;

    second.process.signal(Signal::STOP);
    until("the breaker", async || {
        assert_eq!(
            [status(1, at).await, get(at, "/closed").await.status],
            [200, 503]
        );
        envoy
            .stat("cluster.redan_limits.upstream_cx_none_healthy")
            .await
            > Some(0)
    })
    .await;
    second.process.signal(Signal::CONT);
    until("the limit", async || status(1, at).await == 429).await;
}

#[tokio::test]
async fn one_machine_needs_no_store_and_the_released_bootstrap_will_do() {
    let origin = Origin::saying("ok").await;
    let shared = "rate_limit_key = 'route'\nrate_limit_rps = 0.001\nrate_limit_window_secs = 2000";
    let config = |server: &str| {
        gateway(
            &origin,
            &format!("{PATIENT}{server}"),
            &[("/", ""), ("/local", shared)],
        ) + &format!(
            "[[route]]\npath = '/files/{{*rest}}'\nmode = 'static'\nroot = 'public'\n{}",
            budget(1)
        )
    };
    let site = site(&config(&budget(3)));
    std::fs::create_dir(site.path("public")).unwrap();
    site.write("public/a.txt", "a");
    let redan = site.serve().await;
    let mut bootstrap: Value = serde_json::from_str(&redan.bootstrap("old")).unwrap();
    for (kind, name) in [("clusters", "redan_pacer"), ("listeners", "redan_pacer")] {
        let all = bootstrap["static_resources"][kind].as_array_mut().unwrap();
        assert_eq!(all.extract_if(.., |one| one["name"] == name).count(), 1);
    }
    let marks = bootstrap["node"]["metadata"].as_object_mut().unwrap();
    marks.remove("redan_pacer").unwrap();
    let (envoy, at) = (Envoy::start(&bootstrap.to_string()).await, redan.http);
    for (peer, target, expected) in [
        (2, "/files/a.txt", 200),
        (2, "/files/a.txt", 429),
        (2, "/", 200),
        (2, "/", 429),
        (3, "/local", 200),
        (4, "/local", 200),
        (5, "/local", 429),
    ] {
        assert_eq!(
            from(peer, at, target, &[]).await.status,
            expected,
            "{peer} {target}"
        );
    }
    redan.reload(&config("rate_limit_rps = 1000")).await;
    until("the local limit", async || status(2, at).await == 200).await;
    assert_eq!(
        envoy.stat("listener_manager.listener_modified").await,
        Some(0)
    );
}

#[tokio::test]
async fn a_limit_by_claim_counts_each_verified_subject_from_any_address() {
    let (origin, key) = (Origin::saying("ok").await, Key::generate());
    let route = budget(2) + "rate_limit_key = 'claim:sub'\nauth_profile = 'api'\n" + CLOSED;
    let profile = "[auth_profile.api]\nissuer = 'https://issuer.test'\naudience = '*'\njwks_path = 'keys.json'\n";
    let site =
        site(&(gateway(&origin, &format!("{PATIENT}workers = 1"), &[("/", &route)]) + profile));
    site.write("keys.json", key.jwks());
    let redan = site.run().await;
    for (peer, subject, expected) in [
        (2, "ann", 200),
        (3, "ann", 200),
        (4, "ann", 429),
        (4, "bob", 200),
    ] {
        let token = key.bearer(json!({"iss": "https://issuer.test", "sub": subject}));
        let reply = from(peer, redan.http, "/", &[("authorization", &token)]).await;
        assert_eq!(reply.status, expected, "{peer} {subject}");
    }
    assert_eq!(status(2, redan.http).await, 401);
}

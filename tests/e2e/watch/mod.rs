//! Metrics, dashboards and `redan top`.

mod prometheus;
mod top;

use std::net::SocketAddr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use redan_harness::http::Response;
use redan_harness::{Envoy, Origin, Redan, Signal, Site, free_address, get, request, send, until};
use redan_prerequisites::has_program;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::json;

use crate::site;

/// As the metrics page writes it. Envoy's names have dots between their parts.
const API: &str = r#"route="/v1.route.x/{*rest}""#;
/// For an instance that takes no traffic.
const ANY_ROUTE: &str = "[[route]]\npath = '/'\nredirect = '/elsewhere'\n";
const ATTACK: &str = "?q=forbidden-word";

async fn origin() -> Origin {
    Origin::scripted(|seen| async move {
        let status = if seen.target.ends_with("/broken") {
            500
        } else {
            200
        };
        let response = Response::builder()
            .status(status)
            .header("cache-control", "max-age=600");
        response.body("ok".into()).unwrap()
    })
    .await
}

fn key() -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap()
}

/// Valid, but without the claim that the route asks for.
fn bearer() -> String {
    let claims = json!({"iss": "https://issuer.invalid", "aud": "api", "exp": 1_u64 << 33});
    let signed = [json!({"alg": "EdDSA"}), claims]
        .map(|part| BASE64.encode(part.to_string()))
        .join(".");
    format!(
        "Bearer {signed}.{}",
        BASE64.encode(key().sign(signed.as_bytes()))
    )
}

fn shop(origin: &Origin, more: &str) -> Site {
    let site = site(&format!("{more}{}", config(origin)));
    let key = json!({"kty": "OKP", "crv": "Ed25519", "x": BASE64.encode(key().public_key())});
    site.write("keys.json", json!({"keys": [key]}).to_string());
    site
}

fn config(origin: &Origin) -> String {
    let (app, closed) = (origin.address, free_address());
    format!(
        "[upstreams]
        app = 'http://{app}'
        gone = 'http://{closed}'
        'pool.eu' = {{ endpoints = ['{app}', '{closed}'] }}
        [waf_profile.api]
        deny_patterns = ['forbidden-word']
        [cache_profile.pages]
        [auth_profile.staff]
        issuer = 'https://issuer.invalid'
        audience = 'api'
        jwks_path = 'keys.json'
        require_claims = {{ staff = true }}
        {}",
        [
            ("/v1.route.x/{*rest}", "app", "waf_profile = 'api'"),
            ("/trial", "app", "waf_profile = 'api'\nwaf_shadow = true"),
            ("/page", "app", "cache_profile = 'pages'"),
            ("/gone", "gone", ""),
            ("/pool", "pool.eu", ""),
            ("/denied", "app", "deny = ['127.0.0.0/8']"),
            (
                "/limited",
                "app",
                "rate_limit_rps = 0.001\nrate_limit_window_secs = 1000"
            ),
            ("/staff", "app", "auth_profile = 'staff'"),
        ]
        .map(|(path, to, keys)| format!("[[route]]\npath = '{path}'\nupstream = '{to}'\n{keys}\n"))
        .concat()
    )
}

const REQUESTS: u64 = 14;

async fn traffic(address: SocketAddr) {
    let (blocked, shadowed) = (format!("/v1.route.x/a{ATTACK}"), format!("/trial{ATTACK}"));
    let targets: [&str; REQUESTS as usize - 1] = [
        "/v1.route.x/a",
        "/v1.route.x/b",
        "/v1.route.x/broken",
        &blocked,
        &shadowed,
        "/page",
        "/page",
        "/gone",
        "/denied",
        "/limited",
        "/limited",
        "/staff",
        "/made-up",
    ];
    for target in targets {
        get(address, target).await;
    }
    send(
        address,
        request("GET", "/staff", &[("authorization", &bearer())], ""),
    )
    .await;
}

/// After one round of traffic. `node` is what the labels end in.
async fn expect_counts(redan: &Redan, node: Option<&str>) {
    let series = |name: &str, labels: &str| {
        let labels = [labels]
            .into_iter()
            .chain(node)
            .filter(|text| !text.is_empty());
        match Vec::from_iter(labels).join(",").as_str() {
            "" => format!("redan_{name}"),
            labels => format!("redan_{name}{{{labels}}}"),
        }
    };
    let requests =
        |route: &str, class| series("http_requests_total", &format!("{route},class=\"{class}\""));
    let refusals = |route, gate| {
        series(
            "gate_refusals_total",
            &format!("route=\"{route}\",gate=\"{gate}\""),
        )
    };
    let expected = [
        (series("http_latency_seconds_count", ""), REQUESTS),
        (requests(API, "2xx"), 2),
        (requests(API, "4xx"), 1),
        (requests(API, "5xx"), 1),
        (requests(r#"route="/page""#, "2xx"), 2),
        (requests(r#"route="no route""#, "4xx"), 1),
        (refusals("/denied", "address"), 1),
        (refusals("/limited", "rate_limit"), 1),
        (refusals("/staff", "token"), 1),
        (refusals("/staff", "claims"), 1),
        (
            series("waf_events_total", r#"profile="api",action="block""#),
            1,
        ),
        (series("cache_requests_total", r#"outcome="hit""#), 1),
        (series("upstream_endpoints", r#"upstream="pool.eu""#), 2),
        (
            series("upstream_healthy_endpoints", r#"upstream="pool.eu""#),
            1,
        ),
        (
            series("upstream_connect_failures_total", r#"upstream="gone""#),
            1,
        ),
    ];
    for (series, value) in expected {
        until(&format!("{series} {value}"), async || {
            redan.metric(&series).await == value
        })
        .await;
    }
    let page = redan.metrics().await;
    assert!(page.contains(r#"le="0.0003"}"#), "{page}");
    for absent in ["made-up", "another version", "redan_refresh"] {
        assert!(!page.contains(absent), "{page}");
    }
    prometheus::check_page(redan, &page);

    let snapshot = get(redan.admin, "/snapshot.json").await.json();
    let traffic = &snapshot["nodes"][0]["traffic"];
    assert_eq!(traffic["requests_by_class"]["5xx"], 2, "{snapshot}");
    assert_eq!(traffic["latency"]["count"], REQUESTS);
    // The same rule matched in shadow mode too.
    let blocks = traffic["blocks_by_rule"].as_object().unwrap();
    assert_eq!(Vec::from_iter(blocks.values()), [1], "{snapshot}");
}

#[tokio::test]
async fn traffic_shows_in_the_metrics_in_prometheus_and_in_top() {
    let origin = origin().await;
    let mut redan = shop(&origin, "").run().await;
    traffic(redan.http).await;
    expect_counts(&redan, None).await;
    prometheus::every_query_finds_series(&redan).await;
    top::prints_once_into_a_pipe(&redan);

    let Some(terminal) = top::Terminal::open(&redan) else {
        return;
    };
    terminal.is_usable(&redan).await;
    redan.process.signal(Signal::TERM);
    redan.process.ended().await;
    terminal.shows("Trying again: no Redan answers").await;
    terminal.is_restored_after("C-c").await;
}

#[tokio::test]
async fn a_node_of_serve_reports_the_same_under_its_name() {
    let origin = origin().await;
    let redan = shop(&origin, "[xds]\nlisten = '$XDS'\n").serve().await;
    let _envoy = Envoy::start(&redan.bootstrap("a \"b\"")).await;
    let node = r#"node="a \"b\"""#;
    traffic(redan.http).await;
    expect_counts(&redan, Some(node)).await;

    // A report has only the newest latencies, which must add up.
    traffic(redan.http).await;
    let count = format!("redan_http_latency_seconds_count{{{node}}}");
    until("the sum of two reports", async || {
        redan.metric(&count).await == 2 * REQUESTS
    })
    .await;
}

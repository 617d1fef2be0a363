//! Bans, scores and roll-outs in an Envoy whose listener is someone else's, as `redan export` wires it.

use redan_harness::{Envoy, Origin, get, until};
use serde_json::{Value, json};

use super::{attempt, becomes, cli, from, status};
use crate::{REDAN, site};

fn policy(word: &str) -> String {
    format!(
        "# There is no [server].\n[xds]\nlisten = '$XDS'\n\
         [waf_profile.default]\nmode = 'off'\ndeny_patterns = ['{word}']\n\
         [reputation]\nproxies = []\nban_above = 3\nupdate_secs = 1\n[rollout]\nmax_new_blocks_percent = 100\n"
    )
}

#[tokio::test]
async fn the_exported_snippets_carry_them_all() {
    let (origin, site) = (Origin::saying("ok").await, site(&policy("old")));
    site.write("redan-waf.wasm", redan_modules::WAF);
    let mut export = std::process::Command::new(REDAN);
    export
        .current_dir(site.path(""))
        .args(["export", "envoy", "--module-dir"])
        .arg(site.path(""));
    let snippets = attempt(export, &["--plaintext", "--live", &site.xds.to_string()])
        .await
        .unwrap();
    let mut snippets: Value = serde_saphyr::from_str(&snippets).unwrap();

    let of_type = |name| format!("type.googleapis.com/envoy.extensions.filters.{name}");
    let socket = |at: std::net::SocketAddr| json!({"socket_address": {"address": at.ip(), "port_value": at.port()}});
    let router =
        json!({"name": "router", "typed_config": {"@type": of_type("http.router.v3.Router")}});
    snippets["http_filters"]
        .as_array_mut()
        .unwrap()
        .push(router);
    let routes = json!([{"match": {"prefix": "/"}, "route": {"cluster": "app"}}]);
    let manager = json!({
        "@type": of_type("network.http_connection_manager.v3.HttpConnectionManager"),
        "stat_prefix": "theirs",
        "route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": routes}]},
        "http_filters": snippets["http_filters"],
        "access_log": snippets["access_log"],
    });
    let endpoints = json!([{"lb_endpoints": [{"endpoint": {"address": socket(origin.address)}}]}]);
    let app =
        json!({"name": "app", "load_assignment": {"cluster_name": "app", "endpoints": endpoints}});
    let bootstrap = json!({"node": {"id": "theirs", "cluster": "theirs"}, "static_resources": {
        "clusters": [app, snippets["clusters"][0]],
        "listeners": [{"address": socket(site.http), "filter_chains": [{"filters": [{"name": "http", "typed_config": manager}]}]}],
    }});
    let redan = site.serve().await;
    let (_envoy, at) = (Envoy::start(&bootstrap.to_string()).await, redan.http);
    redan.accepted(1).await;

    assert!(
        cli(&redan, "ban", &["127.0.0.2"])
            .await
            .contains("on 1 of 1 Envoy.")
    );
    becomes(403, 2, at).await;

    // By default, Envoy takes any client's word for its address.
    for (peer, headers, times) in [
        (3, &[("x-forwarded-for", "127.0.0.4")][..], 5),
        (5, &[], 2),
        (6, &[], 4),
    ] {
        for _ in 0..times {
            assert_eq!(from(peer, at, "/?old", headers).await.status, 400);
        }
    }
    becomes(403, 6, at).await;
    until("the score", async || {
        status(5, at).await == 200 && origin.last().header("x-redan-score") == Some("2")
    })
    .await;
    assert_eq!(
        from(4, at, "/", &[("x-redan-score", "7")]).await.status,
        200
    );
    assert_eq!(origin.last().header("x-redan-score"), None);

    redan.save(&policy("new"));
    until("the comparison", async || {
        assert_eq!(get(at, "/?new").await.status, 200);
        get(redan.admin, "/rollout").await.json()["trial"]["compared"]["blocked_by_new_only"]
            .as_u64()
            > Some(0)
    })
    .await;

    // What only a policy on trial blocks adds to no score.
    cli(&redan, "rollout", &["advance"]).await;
    until("the next stage", async || {
        from(7, at, "/?new", &[]).await.status == 400
    })
    .await;
    let counted = r#"redan_reputation_blocks_total{result="counted"}"#;
    assert_eq!(from(8, at, "/?old-and-new", &[]).await.status, 400);
    until("the report", async || redan.metric(counted).await >= 7).await;
    assert_eq!(redan.metric(counted).await, 7);
}

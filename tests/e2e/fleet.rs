//! `redan serve`, with Envoys that it does not supervise.

use std::net::TcpListener;

use redan_harness::{Envoy, Origin, Signal, eventually, get, until};

use crate::{single_route, site};

const XDS: &str = "[xds]\nlisten = '$XDS'\n";

#[tokio::test]
async fn envoy_serves_while_the_control_plane_is_down_and_then_catches_up() {
    let (one, two) = (Origin::saying("one").await, Origin::saying("two").await);
    let mut redan = site(&format!("{XDS}{}", single_route(&one))).serve().await;
    let _envoy = Envoy::start(&redan.bootstrap("edge")).await;
    redan.process.signal(Signal::KILL);
    redan.process.ended().await;
    assert_eq!(get(redan.http, "/").await.text(), "one");

    redan.save(&format!("{XDS}{}", single_route(&two)));
    let redan = redan.site.serve().await;
    until("the new route", async || {
        get(redan.http, "/").await.text() == "two"
    })
    .await;
}

#[tokio::test]
async fn a_rule_change_touches_ecds_alone_and_status_shows_it_enforced() {
    let origin = Origin::saying("ok").await;
    let route = single_route(&origin);
    let config = |word| {
        format!("{XDS}{route}waf_profile = 'api'\n[waf_profile.api]\ndeny_patterns = ['{word}']")
    };
    let redan = site(&config("first")).serve().await;
    let envoy = Envoy::start(&redan.bootstrap("edge")).await;
    let before = redan.status().await["waf_policy_version"].clone();
    let others = async || {
        let filter = "/stats?filter=(lds%7Ccds%7Crds.routes%7Capp).update_success";
        get(envoy.admin, filter).await.text()
    };
    redan.accepted(1).await;
    let updates = others().await;
    assert_eq!(updates.lines().count(), 4, "{updates}");

    redan.reload(&config("second")).await;
    let status = eventually("the filters' report", async || {
        Some(redan.status().await).filter(|status| status["nodes"][0]["state"] == "in_sync")
    })
    .await;
    assert_ne!(status["nodes"][0]["waf_policy_version"], before);
    assert!(status["nodes"][0]["report_age_secs"].is_u64());
    assert_eq!(get(redan.http, "/?q=second").await.status, 400);
    assert_eq!(others().await, updates);

    let series = r#"redan_waf_requests_total{profile="api",node="edge"}"#;
    until(series, async || redan.metric(series).await == 1).await;
    let text = String::from_utf8(redan.command("status").output().unwrap().stdout).unwrap();
    assert!(text.contains("edge") && text.contains("in sync"), "{text}");
}

#[tokio::test]
async fn after_a_rejection_status_names_the_node_and_a_new_envoy_gets_the_last_good() {
    let (one, two) = (Origin::saying("one").await, Origin::saying("two").await);
    let redan = site(&format!("{XDS}{}", single_route(&one))).serve().await;
    let first = Envoy::start(&redan.bootstrap("first")).await;
    redan.accepted(1).await;

    // Only Envoy can find out that the new port is taken.
    let _taken = TcpListener::bind(redan.https).unwrap();
    redan.save(&format!(
        "[server]\nlisten_http = '$HTTPS'\nworkers = 2\n{XDS}{}",
        single_route(&two)
    ));
    until("the rejection", async || {
        redan.status().await["rejection"]["node"] == "first"
    })
    .await;
    until("the old upstream", async || {
        get(redan.http, "/").await.text() == "one"
    })
    .await;

    drop(first);
    let _second = Envoy::start(&redan.bootstrap("second")).await;
    assert_eq!(get(redan.http, "/").await.text(), "one");
    assert_eq!(redan.generation().await, 1);
}

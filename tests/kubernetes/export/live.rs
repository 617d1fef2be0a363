//! The wiring for live rules, in an Envoy that starts before the control plane.

use std::fs;

use redan_harness::{Process, free_address, get, until};
use serde_json::Value;

use super::proxy::{ATTACK, Proxy};
use super::{POLICIES, Project};
use crate::tools::output;

#[tokio::test]
async fn the_exported_rules_hold_until_the_control_plane_sends_its_own() {
    let (project, xds, admin) = (Project::new(POLICIES), free_address(), free_address());
    project.export("modules .");
    output(&mut project.redan("certs --dir . --server 127.0.0.1 --node proxy.test")).unwrap();
    for kind in ["crt", "key"] {
        let [from, to] = ["proxy.test", "tls"].map(|stem| project.path(&format!("{stem}.{kind}")));
        fs::rename(from, to).unwrap();
    }

    let folder = project.0.path().display();
    let [envoy, istio, gateway] = ["envoy", "istio", "envoy-gateway"].map(|host| {
        project.documents(&format!(
            "{host} --live {xds} --tls-dir {folder} --module-dir {folder}"
        ))
    });
    let cluster = &envoy[0]["clusters"][0];
    let bootstrap = istio[0]["data"]["custom_bootstrap.json"].as_str().unwrap();
    let bootstrap: Value = serde_json::from_str(bootstrap).unwrap();
    assert_eq!(&bootstrap["static_resources"]["clusters"][0], cluster);
    assert_eq!(
        &gateway[0]["spec"]["bootstrap"]["jsonPatches"][0]["value"],
        cluster
    );

    let fixed = project.documents(&format!("envoy --module-dir {folder}"));
    let values = |patches: &Value, key: &str| {
        let patches = patches.as_array().unwrap().iter();
        Vec::from_iter(patches.map(|patch| patch[key]["value"].clone()))
    };
    // Each patch but the cache's inserts its filter first.
    let mut by_istio = values(&istio[1]["spec"]["configPatches"], "patch");
    by_istio.reverse();
    by_istio.extend(values(&istio[2]["spec"]["configPatches"], "patch"));
    let mut by_gateway = values(&gateway[1]["spec"]["jsonPatches"], "operation");
    let cache = by_gateway.remove(1);
    by_gateway.reverse();
    by_gateway.push(cache);
    let listed = |snippets: &Value| snippets["http_filters"].as_array().unwrap().clone();
    let chains = [listed(&fixed[0]), listed(&envoy[0]), by_istio, by_gateway];
    let proxy = Proxy::start(chains.into(), vec![cluster.clone()]).await;
    proxy.expect_policies().await;

    let ports = format!(
        "[admin]\nlisten = '{admin}'\n[xds]\nlisten = '{xds}'\n\
         cert_path = 'server.crt'\nkey_path = 'server.key'\nclient_ca_path = 'ca.crt'"
    );
    project.write("redan.toml", &(POLICIES.replace("403", "406") + &ports));
    let mut server = Process::spawn(&mut project.redan("serve"));
    server.ready(admin, "/readyz").await;
    let attack = format!("/api/a?{ATTACK}");
    for &address in &proxy.listeners[1..] {
        until("the served rules", async || {
            let status = get(address, &attack).await.status;
            assert!([403, 406].contains(&status), "{status}");
            status == 406
        })
        .await;
    }
    assert_eq!(get(proxy.listeners[0], &attack).await.status, 403);

    output(&mut project.redan("ban 127.0.0.1 --timeout 60 --config redan.toml")).unwrap();
    for &address in &proxy.listeners[1..] {
        until("the ban", async || {
            get(address, &attack).await.status == 403
        })
        .await;
    }
}

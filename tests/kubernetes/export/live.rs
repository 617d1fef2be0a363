//! The wiring for live rules, in an Envoy that starts before the control plane.

use std::fs;

use redan_harness::{Process, free_address, get, until};
use serde_json::Value;

use super::controllers::{Attachment, Gates, Namespace};
use super::proxy::{ATTACK, Proxy, from};
use super::{POLICIES, Project};
use crate::tools::output;

#[tokio::test]
async fn the_exported_rules_hold_until_the_control_plane_sends_its_own() {
    let (project, xds, admin) = (Project::new(POLICIES), free_address(), free_address());
    output(&mut project.redan("certs --dir . --server 127.0.0.1 --node proxy.test")).unwrap();
    for kind in ["crt", "key"] {
        let [from, to] = ["proxy.test", "tls"].map(|stem| project.path(&format!("{stem}.{kind}")));
        fs::rename(from, to).unwrap();
    }

    let folder = project.0.path().display();
    let live = format!("--live {xds} --tls-dir {folder} --module-dir {folder}");
    let [envoy, istio] =
        ["envoy", "istio"].map(|host| project.documents(&format!("{host} {live}")));
    let cluster = &envoy[0]["clusters"][0];
    let bootstrap = istio[0]["data"]["custom_bootstrap.json"].as_str().unwrap();
    let bootstrap: Value = serde_json::from_str(bootstrap).unwrap();
    assert_eq!(&bootstrap["static_resources"]["clusters"][0], cluster);

    let fixed = project.documents(&format!("envoy --module-dir {folder}"));
    let (mut namespace, gates) = (Namespace::new(&project), Gates::default());
    namespace.apply(&format!("istio --proxy sidecar {live}"));
    namespace.apply(&format!("envoy-gateway {live}"));
    let by_istio = namespace.istio("", true, &gates);
    let by_gateway = namespace.envoy_gateway("eg", Attachment::Whole, &gates);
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
        for (peer, named, status) in [
            (1, "192.0.2.9", 403),
            (2, "127.0.0.1", 403),
            (2, "::1", 200),
        ] {
            let reply = from(peer, address, "/", &[("x-forwarded-for", named)]).await;
            assert_eq!(reply.status, status, "{peer} naming {named}");
        }
    }
}

//! Real Envoys, with the bootstraps that `redan` prints.

use redan_harness::{Envoy, Process, eventually};

use super::*;

fn bootstrap(site: &Site, stem: &str, more: &str) -> String {
    let [cert, key, ca] = [
        &format!("{stem}.crt"),
        &format!("{stem}.key"),
        "certs/ca.crt",
    ]
    .map(|name| site.path(name).display().to_string());
    let tls = format!("--xds-cert {cert} --xds-key {key} --xds-ca {ca}");
    succeeds(&mut redan(
        site,
        &format!("bootstrap --node-id edge {tls} {more}"),
    ))
}

async fn serves_with_its_key(site: &Site) -> bool {
    let client = Client::connect_tls(site.https, Version::Http1, &site.certificate).await;
    client.unwrap().get("/").await.status == 404
}

#[tokio::test]
async fn an_envoy_gets_its_key_over_mutual_tls_and_follows_a_change_of_ca() {
    let mut served = site(&with_gateways(GATEWAY)).serve().await;
    let (port, sds) = (served.xds.port(), served.path("sds"));
    let more = format!("--xds localhost:{port} --xds-sds-dir {}", sds.display());
    let _envoy = Envoy::start(&bootstrap(&served, GATEWAY_FILES, &more)).await;
    assert!(serves_with_its_key(&served).await);
    let node = eventually("the filters' report", async || {
        Some(served.status().await["nodes"][0].clone()).filter(|node| node["state"] == "in_sync")
    })
    .await;
    assert_eq!(node["identity"], GATEWAY);

    for name in [
        "server.crt",
        "server.key",
        "test-gateway-a.crt",
        "test-gateway-a.key",
        "ca.crt",
    ] {
        let [from, to] = ["foreign", "certs"].map(|dir| served.path(&format!("{dir}/{name}")));
        fs::rename(from, to).unwrap();
    }
    served.process.logged("closed the connection of").await;
    served
        .reload(&with_gateways(GATEWAY).replace("/app", "/other"))
        .await;
    assert!(serves_with_its_key(&served).await);
}

#[tokio::test]
async fn under_run_the_own_envoy_needs_no_certificate_and_another_checks_our_name() {
    let mut running = site(&with_gateways(GATEWAY)).run().await;
    assert!(serves_with_its_key(&running).await);

    // The server's certificate is for `localhost`, and the file has 127.0.0.1.
    running.write(
        "envoy.json",
        bootstrap(&running, GATEWAY_FILES, "--config redan.toml"),
    );
    let _envoy = Process::spawn(
        Command::new(std::env::var_os("REDAN_ENVOY").unwrap_or("envoy".into()))
            .args([
                "--disable-hot-restart",
                "--concurrency",
                "1",
                "--config-path",
            ])
            .arg(running.path("envoy.json")),
    );
    running
        .process
        .logged("the name that it expects of us")
        .await;
    assert_eq!(running.status().await["nodes"].as_array().unwrap().len(), 1);
}

#[test]
fn a_bootstrap_that_could_not_connect_is_refused() {
    let site = site(&with_gateways(GATEWAY));
    for (arguments, cause) in [
        ("--config redan.toml", "needs mutual TLS"),
        ("--xds redan.test:18000", "needs mutual TLS"),
        ("--xds redan.test", "not a host with a port"),
        ("--xds-cert a.crt", "--xds-key"),
    ] {
        fails(&mut redan(&site, &format!("bootstrap {arguments}")), cause);
    }
}

//! Purges and secrets in the shared store.

use redan_harness::http::Response;
use redan_harness::{Certificate, Origin, Process, Valkey, free_address, get, until};

use super::{Pair, cli, cli_error, cli_json, gateway};
use crate::site;

#[tokio::test]
async fn a_purge_reaches_a_node_whose_replica_was_down() {
    let fresh = async |_| {
        Response::builder()
            .header("cache-control", "max-age=900")
            .body("ok".into())
            .unwrap()
    };
    let origin = Origin::scripted(fresh).await;
    let Some(pair) = Pair::start(&gateway(
        &origin,
        "",
        &[("/{*rest}", "mode = 'static_cache'")],
    ))
    .await
    else {
        return;
    };
    let nodes = pair.addresses();
    let is_hit = async |node, target| {
        get(node, target)
            .await
            .header("cache-status")
            .unwrap()
            .contains("hit")
    };
    for (node, target) in [(nodes[1], "/a"), (nodes[1], "/b"), (nodes[1], "/kept")] {
        until("a hit", async || is_hit(node, target).await).await;
    }
    let [a, b] = pair.replicas;
    cli(&a, "purge", &["/a"]).await;
    until("the purge", async || !is_hit(nodes[1], "/a").await).await;
    until("a hit", async || is_hit(nodes[1], "/a").await).await;

    let b = b.kill().await;
    cli(&a, "purge", &["/b"]).await;
    a.kill().await;
    let _b = b.serve().await;
    until("the purge", async || !is_hit(nodes[1], "/b").await).await;
    assert!(is_hit(nodes[1], "/a").await && is_hit(nodes[1], "/kept").await);
}

#[tokio::test]
async fn the_store_is_verified_and_its_password_reaches_no_log() {
    const PASSWORD: &str = "open-sesame";
    let (origin, site, address) = (Origin::saying("ok").await, site(""), free_address());
    let [cert, key] = ["tls.crt", "tls.key"].map(|name| site.path(name).display().to_string());
    let port = address.port().to_string();
    let options = format!(
        "--port 0 --tls-port {port} --tls-cert-file {cert} --tls-key-file {key} \
         --tls-auth-clients no --requirepass {PASSWORD}"
    );
    let Some(_valkey) = Valkey::with_options(address, &Vec::from_iter(options.split(' '))).await
    else {
        return;
    };
    let config = |store: &str| gateway(&origin, "", &[("/", "")]) + "[store]\n" + store;
    let in_url = format!("url = 'rediss://:{PASSWORD}@localhost:{port}'\n");

    let impostor = crate::site(&config(&format!("{in_url}ca_path = 'other.crt'\n")));
    impostor.write("other.crt", Certificate::new("localhost").pem);
    let mut refusing = Process::spawn(&mut impostor.command("serve"));

    site.save(&config(&format!(
        "{}ca_path = 'tls.crt'\n",
        in_url.replace("localhost", "local host")
    )));
    let error = cli_error(&site, "check", &[]).await;
    assert!(
        error.contains("`url` in [store]") && !error.contains(PASSWORD),
        "{error}"
    );
    site.write("password", format!("{PASSWORD}\r\n"));
    site.save(&config(&format!(
        "url = 'rediss://localhost:{port}'\npassword_path = 'password'\nca_path = 'tls.crt'\n"
    )));
    let redan = site.serve().await;
    cli(&redan, "ban", &["192.0.2.1"]).await;
    let redan = redan.kill().await.serve().await;
    assert_eq!(
        cli_json(&redan, "bans").await["bans"][0]["address"],
        "192.0.2.1"
    );
    assert!(!redan.path("redan-state").exists());

    assert!(!refusing.ended().await.success());
    let log = refusing.stderr();
    assert!(
        log.contains("certificate") && !log.contains(PASSWORD),
        "{log}"
    );
}

#[tokio::test]
async fn a_state_folder_that_cannot_be_written_is_reported_and_stops_no_purge() {
    let origin = Origin::saying("ok").await;
    let config = gateway(&origin, "state_dir = 'tls.crt/state'", &[("/", "")]);
    let redan = site(&config).serve().await;
    assert!(
        cli_error(&redan, "ban", &["192.0.2.1"])
            .await
            .contains("cannot use the store")
    );
    assert!(
        cli(&redan, "status", &[])
            .await
            .contains("cannot use the store")
    );
    cli(&redan, "purge", &["/a"]).await;
    assert_eq!(redan.metric("redan_purges_accepted_total").await, 1);
    redan.save(&(config + "[rollout]\n"));
    until("the refusal", async || {
        cli(&redan, "status", &[])
            .await
            .contains("[rollout] needs the store")
    })
    .await;
}

#[tokio::test]
async fn a_store_that_cannot_be_read_is_not_taken_for_an_empty_one() {
    let origin = Origin::saying("ok").await;
    let site = site(&gateway(&origin, "state_dir = '.'", &[("/", "")]));
    site.write("redan.sqlite", "not a database, ".repeat(100));
    let mut serving = redan_harness::Process::spawn(&mut site.command("serve"));
    assert!(!serving.ended().await.success());
    let log = serving.stderr();
    assert!(
        log.contains("redan.sqlite") && log.contains("lift its bans"),
        "{log}"
    );
}

#[tokio::test]
async fn files_in_one_folder_keep_their_bans_apart() {
    let origin = Origin::saying("ok").await;
    let (config, other) = (gateway(&origin, "", &[("/", "")]), site(""));
    let redan = site(&config).serve().await;
    cli(&redan, "ban", &["192.0.2.1"]).await;
    redan.write("staging.toml", other.expand(&config));
    let mut command = std::process::Command::new(crate::REDAN);
    let mut staging = Process::spawn(
        command
            .args(["serve", "--config"])
            .arg(redan.path("staging.toml")),
    );
    staging.ready(other.admin, "/readyz").await;
    assert_eq!(
        get(other.admin, "/bans").await.json()["bans"],
        serde_json::json!([])
    );
}

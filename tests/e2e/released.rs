//! State that an earlier release stored. `tests/released/README.md` says what it holds.

use std::fs;
use std::path::{Path, PathBuf};

use redan_harness::{Client, Origin, Redan, Site, Valkey, Version, get, until};
use tokio::process::Command;

use crate::{single_route, site};

const CERTIFICATE: &str = "state/acme/certificates/old.redan.test.json";

fn released(name: &str) -> PathBuf {
    (Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/released/afc308d")).join(name)
}

fn restore(site: &Site, name: &str) {
    let target = site.path(&format!("redan-{name}"));
    fs::create_dir_all(target.parent().unwrap()).unwrap();
    fs::copy(released(name), target).unwrap();
}

/// The file has the policy that is on trial. The live one is only in the store.
fn mid_rollout(origin: &Origin, more: &str) -> Site {
    site(&format!(
        "{}waf_profile = 'site'\nmode = 'static_cache'\n[rollout]\nmanual = true
        [waf_profile.site]\nmode = 'off'\ndeny_patterns = ['second']\n{more}",
        single_route(origin)
    ))
}

async fn expect_all_in_force(redan: &Redan) {
    for (word, expected) in [("first", 400), ("ruled", 418), ("second", 200)] {
        assert_eq!(
            get(redan.http, &format!("/?q={word}")).await.status,
            expected,
            "{word}"
        );
    }
    let mut banned = Client::connect_from([127, 0, 0, 7].into(), redan.http, Version::Http1).await;
    assert_eq!(banned.get("/").await.status, 403);
    let bans = get(redan.admin, "/bans").await.json()["bans"].take();
    assert_eq!(bans.as_array().unwrap().len(), 1);
    assert_eq!(bans[0]["reason"], "a lasting ban");
    let rollout = get(redan.admin, "/rollout").await.json();
    assert_eq!(rollout["history"][0]["cause"], "roll-outs began");
    until("the purge", async || {
        redan.metric("redan_cache_purges_total").await > 0
    })
    .await;
}

#[tokio::test]
async fn a_released_sqlite_store_opens() {
    let origin = Origin::saying("ok").await;
    let site = mid_rollout(&origin, "");
    restore(&site, "state/redan.sqlite");
    expect_all_in_force(&site.run().await).await;
}

#[tokio::test]
async fn a_released_valkey_store_opens() {
    let Some(valkey) = Valkey::start().await else {
        return;
    };
    let client = redis::Client::open(format!("redis://{}", valkey.address)).unwrap();
    let commands = fs::read(released("valkey.json")).unwrap();
    for command in serde_json::from_slice::<Vec<Vec<String>>>(&commands).unwrap() {
        let mut connection = client.get_connection().unwrap();
        redis::cmd(&command[0])
            .arg(&command[1..])
            .exec(&mut connection)
            .unwrap();
    }
    let origin = Origin::saying("ok").await;
    let site = mid_rollout(&origin, &valkey.table());
    expect_all_in_force(&site.run().await).await;
}

#[tokio::test]
async fn a_released_certificate_is_served() {
    let origin = Origin::saying("ok").await;
    // The record names this directory. It is never asked, as the certificate is far from its end.
    let site = site(&format!(
        "[server]\nlisten_http = '$HTTP'\nlisten_https = '$HTTPS'\nworkers = 1\n{}
        [acme]\ndomains = ['old.redan.test']\nagree_to_terms = true\ndirectory = 'https://localhost:9/dir'",
        single_route(&origin)
    ));
    restore(&site, CERTIFICATE);
    let record: serde_json::Value =
        serde_json::from_slice(&fs::read(released(CERTIFICATE)).unwrap()).unwrap();
    site.write("chain.pem", record["chain"].as_str().unwrap());
    let redan = site.run().await;
    let place = format!("old.redan.test:{}", redan.https.port());
    let mut curl = Command::new("curl");
    curl.args(["-sS", "--noproxy", "*", "-m", "60", "--cacert"])
        .arg(redan.path("chain.pem"));
    curl.args([
        "--resolve",
        &format!("{place}:127.0.0.1"),
        &format!("https://{place}/"),
    ]);
    let output = curl.output().await.unwrap();
    assert_eq!(output.stdout, b"ok", "{output:?}");
}

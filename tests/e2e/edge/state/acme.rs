//! Certificates from a real CA.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};
use redan_harness::{
    Envoy, Origin, Redan, Signal, Site, Valkey, eventually, free_address, get, until,
};
use serde_json::Value;
use tokio::process::Command;

use super::XDS;
use super::pebble::Pebble;
use crate::{single_route, site};

const SERVER: &str = "[server]\nlisten_http = '$HTTP'\nlisten_https = '$HTTPS'\nworkers = 1\n";
const ONE: &str = "one.redan.test";
const TWO: &str = "two.redan.test";
const NINETY_DAYS: u64 = 90 * 86_400;

async fn curl(site: &Site, domain: &str, arguments: &[&str]) -> Option<String> {
    let place = format!("{domain}:{}", site.https.port());
    let mut curl = Command::new("curl");
    curl.current_dir(site.path("")).args(arguments);
    curl.args(["-sS", "--noproxy", "*", "-m", "60", "--resolve"]);
    curl.args([format!("{place}:127.0.0.1"), format!("https://{place}/")]);
    let output = curl.output().await.unwrap();
    (output.status.success()).then(|| String::from_utf8(output.stdout).unwrap())
}

/// Waits until a client that trusts this CA alone is served.
async fn trusted(site: &Site, domain: &str, ca: &Pebble) {
    site.write("root.pem", &ca.root);
    let visit = async || curl(site, domain, &["--cacert", "root.pem"]).await;
    assert_eq!(eventually("a trusted certificate", visit).await, "ok");
}

/// The chain that a client is shown, as text and as PEM.
async fn shown(site: &Site, domain: &str) -> String {
    let visit = async || curl(site, domain, &["--insecure", "-w", "%{certs}"]).await;
    eventually("a handshake", visit).await
}

fn record(domain: &str) -> String {
    format!("redan-state/acme/certificates/{domain}.json")
}

fn stored(site: &Site, domain: &str) -> Value {
    serde_json::from_slice(&fs::read(site.path(&record(domain))).unwrap()).unwrap()
}

async fn failure(redan: &Redan, cause: &str) -> Value {
    eventually(cause, async || {
        let status = redan.status().await["certificates"][0].clone();
        status["error"].as_str()?.contains(cause).then_some(status)
    })
    .await
}

async fn metric(redan: &Redan, name: &str) -> u64 {
    redan
        .metric(&format!("redan_acme_{name}{{domain=\"{ONE}\"}}"))
        .await
}

#[tokio::test]
async fn certificates_are_issued_stored_privately_and_reused_after_a_restart() {
    if !Pebble::is_installed() {
        return;
    }
    let (origin, site) = (Origin::saying("ok").await, site(""));
    let ca = Pebble::start(&site, free_address(), NINETY_DAYS).await;
    let config = |domains: &[&str]| {
        format!(
            "{SERVER}{}{}contact = 'ops@redan.test'",
            single_route(&origin),
            ca.table(domains)
        )
    };
    site.save(&config(&[ONE]));
    let mut redan = site.run().await;
    trusted(&redan, ONE, &ca).await;
    redan.save(&config(&[ONE, "Two.Redan.Test."]));
    trusted(&redan, TWO, &ca).await;
    assert_eq!(ca.orders(), 2);

    let mode = |name: &str| redan.path(name).metadata().unwrap().permissions().mode() & 0o777;
    let accounts = Vec::from_iter(fs::read_dir(redan.path("redan-state/acme/accounts")).unwrap());
    assert_eq!(accounts.len(), 1);
    let account = accounts[0].as_ref().unwrap().path();
    assert_eq!(
        [&record(ONE), account.to_str().unwrap()].map(mode),
        [0o600; 2]
    );
    assert_eq!(
        ["redan-state", "redan-state/acme/certificates"].map(mode),
        [0o700; 2]
    );
    let record = stored(&redan, ONE);
    assert_eq!(record["version"], 1);
    assert_eq!(
        metric(&redan, "certificate_expiry_timestamp_seconds").await,
        record["not_after"]
    );
    let key = record["key"].as_str().unwrap();
    assert!(KeyPair::from_pem(key).unwrap().algorithm() == &PKCS_ECDSA_P256_SHA256);
    assert!(!redan.process.stderr().contains(key.lines().nth(1).unwrap()));

    // Only the record that was damaged meanwhile is ordered again.
    redan.process.signal(Signal::TERM);
    redan.process.ended().await;
    redan.write(&self::record(TWO), "{\"version\": 1, \"cha");
    let redan = redan.site.run().await;
    trusted(&redan, ONE, &ca).await;
    trusted(&redan, TWO, &ca).await;
    assert_eq!((ca.orders(), stored(&redan, ONE)), (3, record));
}

#[tokio::test]
async fn renewal_goes_on_past_a_rejected_file_and_a_failed_one_keeps_the_certificate() {
    if !Pebble::is_installed() {
        return;
    }
    let (origin, site) = (Origin::saying("ok").await, site(""));
    let ca = Pebble::start(&site, free_address(), 12).await;
    let config = format!("{SERVER}{XDS}{}{}", single_route(&origin), ca.table(&[ONE]));
    site.save(&config);
    let mut redan = site.serve().await;
    let _envoy = Envoy::start(&redan.bootstrap("edge")).await;
    let renewed = async |redan: &Redan, old: &str| {
        let is_new = |now: &String| now.contains("Pebble") && now != old;
        eventually("a new certificate", async || {
            Some(shown(redan, ONE).await).filter(is_new)
        })
        .await
    };
    let first = renewed(&redan, "").await;

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    redan.save(&config.replace("$HTTPS", &taken.local_addr().unwrap().to_string()));
    redan.process.logged("serving generation").await;
    let second = renewed(&redan, &shown(&redan, ONE).await).await;
    assert_ne!(second, first);
    assert_eq!(redan.status().await["rejection"]["node"], "edge");

    ca.set_resolving(false);
    let status = failure(&redan, "could not validate").await;
    assert!(status["retry_in_secs"].is_u64() && status["expires_in_secs"].is_i64());
    let kept = stored(&redan, ONE)["chain"].as_str().unwrap().to_owned();
    let line_of_leaf = kept.lines().nth(1).unwrap();
    assert!(shown(&redan, ONE).await.contains(line_of_leaf));
    assert_eq!(metric(&redan, "last_attempt_failed").await, 1);
    assert!(metric(&redan, "failures_total").await > 0);
    let text = String::from_utf8(redan.command("status").output().unwrap().stdout).unwrap();
    assert!(text.contains("The last attempt failed"), "{text}");

    ca.set_resolving(true);
    redan.save("[not valid");
    renewed(&redan, &shown(&redan, ONE).await).await;
}

#[tokio::test]
async fn a_stand_in_serves_while_the_cause_of_a_failure_is_named() {
    if !Pebble::is_installed() {
        return;
    }
    let (origin, site, address) = (Origin::saying("ok").await, site(""), free_address());
    let ca = Pebble::start(&site, address, NINETY_DAYS).await;
    let config = |state_dir: &str| {
        format!(
            "{SERVER}state_dir = '{state_dir}'\n{}{}",
            single_route(&origin),
            ca.table(&[ONE])
        )
    };
    site.save(&config("tls.crt/state"));
    let redan = site.run().await;
    assert!(failure(&redan, "cannot write to").await["expires_in_secs"].is_null());
    assert!(shown(&redan, ONE).await.contains("Redan stand-in"));
    assert_eq!(
        get(redan.http, "/.well-known/acme-challenge/x")
            .await
            .status,
        301
    );

    fs::create_dir_all(redan.path("later/acme/certificates")).unwrap();
    redan.write(
        &record(ONE).replace("redan-state", "later"),
        "{\"version\": 2}",
    );
    redan.save(&config("later"));
    failure(&redan, "format version 2").await;

    let good = config("redan-state");
    redan.save(&good.replace("ca_path = 'tls.crt'", ""));
    failure(&redan, "cannot register").await;
    assert_eq!(ca.orders(), 0);
    redan.save(&good);
    trusted(&redan, ONE, &ca).await;
    until("a clean status", async || {
        metric(&redan, "last_attempt_failed").await == 0
    })
    .await;

    // A CA that was set up anew knows nothing of the stored account.
    drop(ca);
    let ca = Pebble::start(&redan, address, NINETY_DAYS).await;
    redan.save(&good.replace(ONE, TWO));
    trusted(&redan, TWO, &ca).await;
}

#[tokio::test]
async fn replicas_order_once_answer_each_others_challenges_and_take_over_a_file() {
    let (true, Some(valkey)) = (Pebble::is_installed(), Valkey::start().await) else {
        return;
    };
    let (origin, [asked, other]) = (Origin::saying("ok").await, [(); 2].map(|()| site("")));
    other.write("tls.crt", &asked.certificate.pem);
    let ca = Pebble::start(&asked, free_address(), NINETY_DAYS).await;
    let config = |domains: &[&str], store: &str| {
        format!(
            "{SERVER}{XDS}{}{}{store}",
            single_route(&origin),
            ca.table(domains)
        )
    };
    asked.save(&config(&[ONE], ""));
    let asked = asked.serve().await;
    let _envoy = Envoy::start(&asked.bootstrap("asked")).await;
    trusted(&asked, ONE, &ca).await;

    let asked = asked.kill().await;
    for site in [&asked, &other] {
        site.save(&config(&[ONE], &valkey.table()));
    }
    let asked = asked.serve().await;
    let other = other.serve().await;
    let _other_envoy = Envoy::start(&other.bootstrap("other")).await;
    trusted(&other, ONE, &ca).await;
    asked.accepted(1).await;
    assert_eq!(ca.orders(), 1);

    // The CA asks only the first replica's Envoy, and only the second knows of this name.
    other.save(&config(&[ONE, TWO], &valkey.table()));
    trusted(&other, TWO, &ca).await;
    other.kill().await;
    asked.save(&config(&[ONE, TWO], &valkey.table()));
    trusted(&asked, TWO, &ca).await;
    assert_eq!(ca.orders(), 2);
    assert!(!asked.path(&record(TWO)).exists());
}

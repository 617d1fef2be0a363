//! `redan doctor`.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rcgen::{CertificateParams, KeyPair};
use redan_harness::{Certificate, Origin, Site, free_address, is_native};
use serde_json::{Value, json};
use time::{Duration, OffsetDateTime};

use super::{json_of, text};
use crate::{REDAN, single_route, site};

fn examine(site: &Site, code: i32) -> Value {
    json_of(
        &site.command("doctor").arg("--json").output().unwrap(),
        code,
    )
}

/// Each row is a check, its level, and a part of its message or remedy.
#[track_caller]
fn expect(report: &Value, rows: &[(&str, &str, &str)]) {
    let findings = report["findings"].as_array().unwrap();
    for (check, level, part) in rows {
        let fits = |f: &Value| {
            f["check"] == *check && f["level"] == *level && f.to_string().contains(part)
        };
        assert!(
            findings.iter().any(fits),
            "no {level} for {check} with {part:?} in {report:#}"
        );
    }
    assert!(
        findings
            .iter()
            .all(|f| (f["level"] == "ok") == f["remedy"].is_null())
    );
}

/// Valid between these days from now.
fn lasting(name: &str, from: i64, until: i64) -> Certificate {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    let day = |days| OffsetDateTime::now_utc() + Duration::days(days);
    (params.not_before, params.not_after) = (day(from), day(until));
    let key = KeyPair::generate().unwrap();
    Certificate {
        pem: params.self_signed(&key).unwrap().pem(),
        key_pem: key.serialize_pem(),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sound_file_passes_before_and_while_its_redan_runs() {
    let origin = Origin::saying("app").await;
    let site = site(&single_route(&origin));
    let free = [
        ("envoy", "ok", "Envoy 1."),
        ("envoy", "ok", ", not a FIPS build"),
        (
            "runtime",
            "ok",
            if is_native() { "dynamic module" } else { "V8" },
        ),
        ("port", "ok", "is free"),
        ("upstream", "ok", "app at"),
    ];
    expect(&examine(&site, 0), &free);
    assert_eq!(origin.count(), 0);

    let redan = site.run().await;
    let held = format!(
        "{} (`listen_http` in [server]) is held by the Redan",
        redan.http
    );
    expect(&examine(&redan, 0), &[("port", "ok", &held)]);
    fs::copy(redan.path("redan.toml"), redan.path("copy.toml")).unwrap();
    let copy = super::redan_in(
        &redan.path(""),
        &["doctor", "--json", "-c", "copy.toml"],
        "",
    );
    expect(&json_of(&copy, 1), &[("port", "fail", "already in use")]);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_fault_is_found_at_once_although_the_file_does_not_load() {
    let trusted = Certificate::new("app.test");
    let (tls, plain) = (
        Origin::with_tls(&trusted, "").await,
        Origin::saying("").await,
    );
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (good, plain, closed, mute) = (
        tls.address,
        plain.address,
        free_address(),
        silent.local_addr().unwrap(),
    );
    let site = site("");
    site.save_for_wasm(&format!(
        "[server]\nlisten_http = '{mute}'\nlisten_https = '$HTTPS'\nhttp3 = true\nworkers = 1024\nmax_connections = 5000
        [tls]
        certificates = [
          {{ cert_path = 'tls.crt', key_path = 'old.key' }},
          {{ cert_path = 'old.crt', key_path = 'old.key' }},
          {{ cert_path = 'soon.crt', key_path = 'soon.key' }},
          {{ cert_path = 'early.crt', key_path = 'early.key' }},
          {{ cert_path = 'brief.crt', key_path = 'brief.key' }},
        ]
        [upstreams]
        good = {{ url = 'https://{good}', ca_path = 'ca.pem', server_name = 'app.test' }}
        misnamed = {{ url = 'https://{good}', ca_path = 'ca.pem' }}
        stranger = {{ url = 'https://{good}', ca_path = 'tls.crt', server_name = 'app.test' }}
        plain = {{ url = 'https://{plain}', ca_path = 'ca.pem' }}
        mute = {{ url = 'https://{mute}', ca_path = 'ca.pem', connect_timeout_secs = 1 }}
        down = '{closed}'
        pool.endpoints = ['{plain}', '{closed}']
        [[route]]\npath = '/'\nupstream = 'good'\nmode = 'static_cache'
        [cache]\nmax_memory_mb = 300
        [acme]\ndomains = ['New.test', 'late.test', 'mixed.test']\nagree_to_terms = true\ndirectory = 'https://{closed}/'"
    ));
    site.write("ca.pem", &trusted.pem);
    for (stem, from, until) in [
        ("old", -90, -1),
        ("soon", -80, 10),
        ("early", 2, 90),
        ("brief", -1, 5),
    ] {
        let made = lasting(stem, from, until);
        site.write(&format!("{stem}.crt"), made.pem);
        site.write(&format!("{stem}.key"), made.key_pem);
    }
    fs::create_dir_all(site.path("redan-state/acme/certificates")).unwrap();
    let (late, mixed) = (lasting("late.test", -90, -1), lasting("mixed.test", -1, 80));
    for (domain, chain) in [("late.test", &late.pem), ("mixed.test", &mixed.pem)] {
        let record = json!({"version": 1, "directory": "", "not_before": 0, "not_after": 0, "chain": chain, "key": late.key_pem});
        site.write(
            &format!("redan-state/acme/certificates/{domain}.json"),
            record.to_string(),
        );
    }
    let _udp = UdpSocket::bind(site.https);

    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 1000 && exec "$0" doctor --json"#, REDAN]);
    let output = limited
        .current_dir(site.path(""))
        .env_remove("STATE_DIRECTORY")
        .output();
    expect(
        &json_of(&output.unwrap(), 1),
        &[
            ("config", "fail", "redan.toml:9:"),
            ("files", "fail", "10256 or more"),
            ("cores", "warn", "1024 workers"),
            ("memory", "ok", "the cache may take 300"),
            ("port", "fail", &mute.to_string()),
            ("port", "fail", "UDP"),
            ("certificate", "fail", "old.key does not match"),
            ("certificate", "fail", "old.crt expired"),
            ("certificate", "warn", "soon.crt"),
            ("certificate", "fail", "early.crt is not valid before"),
            ("certificate", "ok", "brief.crt"),
            ("certificate", "warn", "new.test has not been issued"),
            ("certificate", "fail", "late.test expired"),
            ("certificate", "fail", "mixed.test is damaged"),
            ("upstream", "ok", "good at"),
            ("upstream", "fail", "`server_name`"),
            ("upstream", "fail", "`ca_path`"),
            ("upstream", "fail", "plain at"),
            ("upstream", "fail", "no answer in 1s"),
            ("upstream", "fail", "down at"),
            ("upstream", "warn", &format!("pool at {closed}")),
        ],
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn redan_serve_is_not_taken_for_the_holder_of_a_listeners_port() {
    let origin = Origin::saying("app").await;
    let redan = site(&format!("{}[xds]\nlisten = '$XDS'", single_route(&origin)))
        .serve()
        .await;
    let _stranger = TcpListener::bind(redan.http).unwrap();
    let rows = [
        ("port", "warn", "one of your Envoys"),
        ("port", "ok", "[xds]) is held"),
    ];
    expect(&examine(&redan, 0), &rows);
}

#[test]
fn the_machine_and_envoy_are_examined_without_a_file() {
    let site = site("");
    fs::remove_file(site.path("redan.toml")).unwrap();
    let script = |version| {
        format!(
            "#!/bin/sh\necho 'envoy  version: 0/{version}/Clean/RELEASE/BoringSSL-FIPS'\necho '  envoy.wasm.runtime: envoy.wasm.runtime.wamr' >&2\n"
        )
    };
    for (name, version) in [("old", "1.30.0"), ("wamr", "1.40.0")] {
        site.write(name, script(version));
        fs::set_permissions(site.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    for (name, check, cause) in [
        ("none", "envoy", "not found"),
        ("old", "envoy", "too old"),
        ("wamr", "runtime", "without V8"),
    ] {
        let output = site
            .command("doctor")
            .args(["--json", "--envoy"])
            .arg(site.path(name))
            .output();
        let rows = [
            ("config", "fail", "redan init"),
            ("cores", "ok", "usable"),
            (check, "fail", cause),
        ];
        expect(&json_of(&output.unwrap(), 1), &rows);
    }
    let mut doctor = site.command("doctor");
    let shown = text(
        &doctor
            .arg("--envoy")
            .arg(site.path("wamr"))
            .output()
            .unwrap()
            .stdout,
    );
    assert!(shown.contains(", a FIPS build"), "{shown}");
    let shown = text(&site.command("doctor").output().unwrap().stdout);
    assert!(
        shown.starts_with("FAIL  config") && shown.contains("\n1 failure, "),
        "{shown}"
    );
}

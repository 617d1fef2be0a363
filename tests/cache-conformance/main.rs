//! npm's `http-cache-tests` through a real Envoy. `REDAN_CACHE_TESTS_DIR` names the folder of the
//! installed package; `scripts/with-cache-tests.sh` sets it.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use redan_harness::{Process, Site, free_address};
use serde::Deserialize;

/// Each kind of test that counts, and how many there are.
const KINDS: [(&str, usize); 2] = [("required", 157), ("optimal", 86)];
const TIME_LIMIT: Duration = Duration::from_secs(240);

/// One test of the suite, as `client.mjs` prints it.
#[derive(Deserialize)]
struct Outcome {
    id: String,
    kind: String,
    /// The suite's message, if the test or one that it depends on failed.
    failure: Option<String>,
}

fn script(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/cache-conformance");
    folder.join(name)
}

async fn start_origin(suite: &Path, address: SocketAddr, site: &Site) -> Process {
    let mut origin = Process::spawn(
        Command::new("node")
            .arg("--require")
            .arg(script("loopback.cjs"))
            .arg(suite.join("server/server.mjs"))
            // It serves the files of its working folder, so that is an empty one.
            .current_dir(site.path("origin"))
            .env("npm_config_protocol", "http")
            .env("npm_config_port", address.port().to_string())
            .env("npm_config_pidfile", site.path("origin.pid")),
    );
    redan_harness::until("the suite's origin", async || {
        assert!(!origin.has_ended(), "the suite's origin ended");
        origin.stdout().contains(&format!("http://{address}/"))
    })
    .await;
    origin
}

async fn run_suite(suite: &Path) -> Vec<Outcome> {
    let address = free_address();
    let config = format!(
        "[upstreams]\nsuite = '{address}'\n[cache_profile.plain]\n\
         [[route]]\npath = '/{{*rest}}'\nupstream = 'suite'\ncache_profile = 'plain'\nmethods = ['*']\n"
    );
    let site = Site::new(env!("CARGO_BIN_EXE_redan"), &config);
    std::fs::create_dir(site.path("origin")).unwrap();
    let _origin = start_origin(suite, address, &site).await;
    let redan = site.run().await;

    let client = tokio::process::Command::new("node")
        .arg(script("client.mjs"))
        .arg(suite)
        .arg(format!("http://{}", redan.http))
        .kill_on_drop(true)
        .output();
    let output = tokio::time::timeout(TIME_LIMIT, client).await;
    let output = output.expect("the suite did not finish").unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{log}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The names in `misses.txt`, each of which must have its cause and an explanation.
fn listed_misses() -> BTreeSet<&'static str> {
    let lines = include_str!("misses.txt").lines();
    let entries = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    let name = |line: &'static str| match Vec::from_iter(line.splitn(3, ' '))[..] {
        [name, "envoy:" | "choice:" | "suite:", why] if !why.trim().is_empty() => name,
        _ => panic!("misses.txt: expected `NAME envoy|choice|suite: WHY`: {line}"),
    };
    entries.map(name).collect()
}

fn print_counts(outcomes: &[Outcome]) {
    for (kind, size) in KINDS {
        let of_kind = || outcomes.iter().filter(|outcome| outcome.kind == kind);
        assert_eq!(
            of_kind().count(),
            size,
            "this is another edition of the suite"
        );
        let passed = of_kind()
            .filter(|outcome| outcome.failure.is_none())
            .count();
        println!("empty profile: {passed} of {size} {kind}");
    }
}

#[tokio::test]
async fn the_suite_passes_through_envoy_except_for_the_listed_misses() {
    let listed = listed_misses();
    let Some(suite) = redan_prerequisites::path_in("REDAN_CACHE_TESTS_DIR") else {
        return;
    };
    let suite = std::fs::canonicalize(suite).unwrap();
    let outcomes = run_suite(&suite).await;
    let mut missed = BTreeSet::new();
    for outcome in outcomes.iter().filter(|outcome| outcome.kind != "check") {
        if let Some(message) = &outcome.failure {
            println!("MISS {} {}: {message}", outcome.kind, outcome.id);
            missed.insert(outcome.id.as_str());
        }
    }
    print_counts(&outcomes);
    let unlisted: Vec<_> = missed.difference(&listed).collect();
    let passing: Vec<_> = listed.difference(&missed).collect();
    assert!(
        unlisted.is_empty() && passing.is_empty(),
        "missed but not listed: {unlisted:?}\nlisted but not missed: {passing:?}"
    );
}

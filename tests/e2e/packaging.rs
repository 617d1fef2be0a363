//! The examples in `envoy/`, with only their ports and folders changed, and the small commands.

use std::net::SocketAddr;
use std::process::Command;

use redan_harness::http::Response;
use redan_harness::{Envoy, Origin, Site, get, request, send, until};

use crate::{REDAN, single_route, site};

const LOCAL_FILES: &str = include_str!("../../envoy/examples/local-files.yaml");
const LIVE_RULES: &str = include_str!("../../envoy/examples/live-rules.yaml");
const LIVE_POLICY: &str = include_str!("../../envoy/examples/live-rules.toml");
const ATTACK: &str = "?id=1%20or%201=1";

async fn start(example: &str, site: &Site, origin: &Origin) -> Envoy {
    site.write("redan-waf.wasm", redan_modules::WAF);
    site.write("redan-cache.wasm", redan_modules::CACHE);
    let mut text = example.replace("/etc/redan/modules/", site.path("").to_str().unwrap());
    let mut ports = text.matches("port_value").count();
    for (port, address) in [(8080, site.http), (3000, origin.address), (18000, site.xds)] {
        let written = format!("port_value: {port}}}");
        ports -= example.matches(&written).count();
        text = text.replace(&written, &format!("port_value: {}}}", address.port()));
    }
    assert_eq!(
        ports, 0,
        "the example has a port that the test does not set"
    );
    Envoy::start(&text).await
}

async fn status(address: SocketAddr, target: &str) -> u16 {
    get(address, target).await.status
}

#[tokio::test]
async fn the_example_with_local_files_blocks_and_caches() {
    let (site, origin) = (site(""), Origin::saying("ok").await);
    let _envoy = start(LOCAL_FILES, &site, &origin).await;

    assert_eq!(status(site.http, &format!("/{ATTACK}")).await, 400);
    assert_eq!(status(site.http, &format!("/api/a{ATTACK}")).await, 403);
    for (media, body, expected) in [
        ("text/plain", "hello", 415),
        ("application/json", r#"{"a": "<script>x()"}"#, 403),
    ] {
        let post = request("POST", "/api/a", &[("content-type", media)], body);
        assert_eq!(send(site.http, post).await.status, expected);
    }
    assert_eq!(origin.count(), 0);

    for path in ["/assets/a.js", "/assets/a.js", "/page", "/page"] {
        assert_eq!(get(site.http, path).await.text(), "ok");
    }
    let seen: Vec<_> = origin.seen().iter().map(|s| s.target.clone()).collect();
    assert_eq!(seen, ["/assets/a.js", "/page", "/page"]);

    // Past the buffer that the example declares.
    let large = "word ".repeat(600 << 10);
    let post = request("POST", "/", &[("content-type", "text/plain")], large);
    assert_eq!(send(site.http, post).await.status, 200);
}

#[tokio::test]
async fn the_example_with_live_rules_protects_from_a_cold_start_and_follows_its_file() {
    let (site, origin) = (site(""), Origin::saying("ok").await);
    let _envoy = start(LIVE_RULES, &site, &origin).await;
    assert_eq!(status(site.http, &format!("/{ATTACK}")).await, 400);
    assert_eq!(status(site.http, "/?q=internal-only").await, 200);

    let policy = LIVE_POLICY.replace("127.0.0.1:18000", &site.xds.to_string());
    let policy = format!("{policy}[admin]\nlisten = '{}'\n", site.admin);
    site.write("redan.toml", &policy);
    let redan = site.serve().await;
    let blocked = async |target| status(redan.http, target).await == 400;
    until("the rules", async || blocked("/?q=internal-only").await).await;

    redan.write("redan.toml", policy.replace("internal-only", "private"));
    until("the change", async || blocked("/?q=private").await).await;
    assert_eq!(status(redan.http, "/?q=internal-only").await, 200);
}

#[tokio::test]
async fn ready_succeeds_only_where_an_instance_is_ready() {
    let origin = Origin::saying("ok").await;
    let site = site(&format!(
        "[xds]\nlisten = '$XDS'\n{}",
        single_route(&origin)
    ));
    let before = site.command("ready").output().unwrap();
    assert_eq!(before.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&before.stderr).contains(&site.admin.to_string()));

    let redan = site.serve().await;
    assert!(redan.command("ready").status().unwrap().success());

    let unready = async |_| Response::builder().status(503).body("".into()).unwrap();
    let draining = Origin::scripted(unready).await;
    let mut ready = tokio::process::Command::new(REDAN);
    ready.args(["ready", "--admin", &draining.address.to_string()]);
    assert_eq!(ready.output().await.unwrap().status.code(), Some(1));
    assert_eq!(draining.last().target, "/readyz");
}

#[test]
fn bash_completes_commands_and_their_options() {
    let script = r#"
        source <("$0" completions bash)
        COMP_WORDS=(redan "$@") COMP_CWORD=$#
        _redan redan "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"
        echo "${COMPREPLY[*]}""#;
    let complete = |words: &[&str]| {
        let mut bash = Command::new("bash");
        let output = bash.args(["-c", script, REDAN]).args(words).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    assert_eq!(complete(&["pur"]), "purge\n");
    assert_eq!(complete(&["auto", "--up"]), "--upstream\n");
}

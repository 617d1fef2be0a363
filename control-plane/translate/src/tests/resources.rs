//! What Envoy gets. The smallest gateway is kept whole, and each feature as what it changes in that.
//!
//! After a change that is meant, run the tests with `INSTA_UPDATE=always` and read the difference.

use std::sync::Arc;

use insta::assert_snapshot;
use redan_config::{Certificate, Config};
use similar::TextDiff;

use super::outline;
use crate::{Feed, Revision, RuntimeState, offer};

/// What is appended belongs to the route.
const SMALLEST: &str = "[upstreams]\napp = ':3000'
[server]\nlisten_http = '127.0.0.1:8080'
[[route]]\npath = '/{*rest}'\nupstream = 'app'\n";

fn translated(text: &str) -> String {
    let (config, sites) = (Config::from_text(text).unwrap().into(), Default::default());
    let (chain, key) = ("the chain".to_owned(), "the key".to_owned());
    let runtime = RuntimeState {
        certificates: vec![Certificate { chain, key }],
        challenges: [("token".to_owned(), "answer".to_owned())].into(),
        ticket_keys: vec![b"a ticket key".to_vec()],
        ..Default::default()
    };
    let offer = offer(
        &Arc::new(Revision { config, sites }),
        &runtime,
        &Default::default(),
    );
    outline::of(&offer.unwrap().feeds[&Feed::Gateway])
}

/// `server` goes into `[server]`, and `rest` to the end of the file.
fn changes(server: &str, rest: &str) -> String {
    let text = SMALLEST.replace("[server]\n", &format!("[server]\n{server}\n")) + rest;
    let [before, after] = [SMALLEST, &text].map(translated);
    let diff = TextDiff::from_lines(&before, &after);
    let diff = diff.unified_diff().context_radius(1).to_string();
    // Line numbers would change with every other feature.
    let lines = diff
        .lines()
        .map(|line| if line.starts_with("@@") { "..." } else { line });
    Vec::from_iter(lines).join("\n")
}

#[test]
fn the_smallest_gateway() {
    assert_snapshot!(translated(SMALLEST));
}

#[test]
fn the_waf() {
    assert_snapshot!(changes("", "waf_profile = 'a'\n[waf_profile.a]"));
}

#[test]
fn the_cache() {
    assert_snapshot!(changes("", "cache_profile = 'a'\n[cache_profile.a]"));
}

#[test]
fn rewrites_and_header_edits() {
    let edits = "rewrite = '/v2/{*rest}'\nresponse_headers = { set = { x-a = '100%' } }";
    assert_snapshot!(changes("", edits));
}

#[test]
fn address_lists_and_rate_limits() {
    let route = "allow = ['192.0.2.0/24']\nrate_limit_rps = 5\nrate_limit_scope = 'global'";
    assert_snapshot!(changes("rate_limit_rps = 100", route));
}

#[test]
fn tokens() {
    let profile = "auth_profile = 'a'\n[auth_profile.a]\nissuer = 'i'\naudience = 'a'
        jwks_url = 'http://127.0.0.1:1/keys'\nrequire_scopes = ['read']";
    assert_snapshot!(changes("", profile));
}

#[test]
fn https_with_acme() {
    let acme =
        "[acme]\ndomains = ['a.test']\nagree_to_terms = true\ndirectory = 'https://127.0.0.1:1/'";
    assert_snapshot!(changes("listen_https = '127.0.0.1:8443'", acme));
}

//! Faults under load. Each scenario says what every kind of request gets before, during and after
//! its fault, and ends by checking that the application saw no attack.
//!
//! `make chaos` repeats them more often and judges memory too, which `make soak` does for longer.

mod app;
mod control_plane;
mod envoy;
mod heavy;
mod load;
mod logs;
mod origins;
mod overload;
mod pushes;
mod readers;
mod soak;
mod store;
pub mod traps;
mod trend;
mod upgrade;

use redan_harness::{Site, request, send};
use serde_json::Value;

use self::app::App;
use self::load::Kind;
pub use self::readers::stalled;

/// What every gateway here is asked for.
const USUAL: &[Kind] = &[
    Kind::Page,
    Kind::Upload,
    Kind::Asset,
    Kind::Injection,
    Kind::LateInjection,
];

/// Whether this is `make chaos`, which names the release build.
fn is_full_run() -> bool {
    std::env::var_os("REDAN_BINARY").is_some()
}

fn rounds(short: u64, full: u64) -> u64 {
    if is_full_run() { full } else { short }
}

/// The WAF is on every route, and also blocks `word`. Keys that are appended belong to `[server]`.
fn gateway(app: &App, word: &str) -> String {
    gateway_to(&format!("url = 'http://{}'", app.address), word)
}

fn gateway_to(upstream: &str, word: &str) -> String {
    format!(
        "[upstreams.app]\n{upstream}
        [waf_profile.main]\ndeny_patterns = ['{word}.']
        [cache_profile.assets]\nstale_if_error_secs = 3600\ncollapse_timeout_secs = 1
        [[route]]\npath = '/{{*rest}}'\nupstream = 'app'\nwaf_profile = 'main'\ntimeout_secs = 5
        [[route]]\npath = '/assets/{{*rest}}'\nupstream = 'app'\nwaf_profile = 'main'\ntimeout_secs = 5
        cache_profile = 'assets'
        [xds]\nlisten = '$XDS'
        [server]\nlisten_http = '$HTTP'\nworkers = 2\n"
    )
}

/// Waits until a rule that was saved is in force.
async fn blocks(site: &Site, word: &str) {
    let target = format!("/?q={word}.");
    let is_blocked = async || redan_harness::get(site.http, &target).await.status == 400;
    redan_harness::until(word, is_blocked).await;
}

async fn admin(site: &Site, path: &str, body: Value) {
    let json = [("content-type", "application/json")];
    let reply = send(site.admin, request("POST", path, &json, body.to_string())).await;
    assert_eq!(reply.status, 200, "{}", reply.text());
}

/// From now on, [`Kind::Banned`] is.
async fn ban(site: &Site) {
    let mut command = tokio::process::Command::from(site.command("ban"));
    let output = command
        .arg(load::BANNED.to_string())
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}

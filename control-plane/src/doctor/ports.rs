//! The addresses that the file listens on. Each is bound for an instant.

use std::net::SocketAddr;
use std::path::Path;

use redan_config::draft::Draft;
use redan_config::{DEFAULT_ADMIN, DEFAULT_XDS};
use serde_json::json;

use super::{Check, Finding};
use crate::admin::status::Status;
use crate::{listen, supervisor};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Tcp,
    Udp,
    /// Redan takes another port if it cannot have this one.
    Preferred,
}

/// What runs with this very file.
enum Running {
    Nothing,
    Current,
    /// `redan serve`, which holds its own two ports and none of the listeners.
    WithoutEnvoy,
    /// It holds the ports of an earlier state of the file, which may be others.
    Behind,
}

pub async fn examine(
    draft: &Draft,
    path: &Path,
    status: impl Future<Output = Option<Status>>,
) -> Vec<Finding> {
    let mut tried = Vec::new();
    for (setting, kind, address) in sockets(draft) {
        let refusal = match kind {
            Use::Udp => listen::bind_udp(address, setting).err(),
            Use::Tcp | Use::Preferred => listen::bind(address, setting).await.err(),
        };
        tried.push((setting, kind, address, refusal));
    }
    let running = match tried.iter().any(|(.., refusal)| refusal.is_some()) {
        true => status
            .await
            .map_or(Running::Nothing, |status| running(&status, path)),
        false => Running::Nothing,
    };
    let finding = |(setting, kind, address, refusal): (&str, _, _, Option<anyhow::Error>)| {
        let protocol = if kind == Use::Udp { "UDP, " } else { "" };
        let place = format!("{address} ({protocol}{setting})");
        let Some(refusal) = refusal.map(|error| error.to_string()) else {
            return Check::Port.fine(format!("{place} is free"));
        };
        let (cause, remedy) = refusal.split_once("; ").unwrap_or((&refusal, "change it"));
        let remedy = format!("Either {remedy}.");
        match running {
            Running::WithoutEnvoy if setting.ends_with("[server]") => Check::Port.warning(
                format!("{cause}, and `redan serve` runs with this file"),
                "That is fine if one of your Envoys holds it, or if they run on other machines.",
            ),
            Running::Current | Running::WithoutEnvoy => Check::Port.fine(format!("{place} is held by the Redan that runs with this file")),
            Running::Behind => Check::Port.warning(
                format!("{place} is taken, perhaps by the Redan that runs with an earlier state of this file"),
                "`redan status` says why it has not applied the file.",
            ),
            Running::Nothing if kind == Use::Preferred => Check::Port.warning(format!("{cause}, so the admin port will be a random one"), remedy),
            Running::Nothing => Check::Port.failure(cause, remedy),
        }
    };
    tried.into_iter().map(finding).collect()
}

fn sockets(draft: &Draft) -> Vec<(&'static str, Use, SocketAddr)> {
    let mut sockets = Vec::new();
    if let Some(server) = draft.server() {
        sockets.extend([
            ("`listen_http` in [server]", Use::Tcp, server.http),
            ("`listen_https` in [server]", Use::Tcp, server.https),
            (
                "`listen_https` in [server]",
                Use::Udp,
                server.https.filter(|_| server.http3),
            ),
        ]);
    }
    if let Some(process) = draft.process() {
        let admin = process.admin.map_or(Use::Preferred, |_| Use::Tcp);
        let xds = (!draft.file.is_gateway()).then_some(DEFAULT_XDS);
        sockets.extend([
            (
                "`listen` in [admin]",
                admin,
                process.admin.or(Some(DEFAULT_ADMIN)),
            ),
            ("`listen` in [xds]", Use::Tcp, process.xds.or(xds)),
        ]);
    }
    (sockets.into_iter())
        .filter_map(|(setting, kind, address)| Some((setting, kind, address?)))
        .collect()
}

fn running(status: &Status, path: &Path) -> Running {
    let real = |path: &Path| path.canonicalize().ok();
    if status.config_path.as_deref().map(Path::new).and_then(real) != real(path) {
        return Running::Nothing;
    }
    let status = json!(status);
    let has_applied = status["config_error"].is_null()
        && status["rejection"].is_null()
        && status["restart_needed"] == json!([]);
    let mut nodes = status["nodes"].as_array().into_iter().flatten();
    match (
        has_applied,
        nodes.any(|node| node["id"] == supervisor::NODE),
    ) {
        (false, _) => Running::Behind,
        (true, true) => Running::Current,
        (true, false) => Running::WithoutEnvoy,
    }
}

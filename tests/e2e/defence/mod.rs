//! A fleet that defends itself as one, mostly with two replicas and two Envoys.

mod bans;
mod challenge;
mod foreign;
mod limits;
pub mod maxmind;
mod origins;
mod reputation;
mod rollout;
mod store;
mod tarpit;
mod validation;

use std::net::SocketAddr;
use std::process::Command;

use redan_harness::{Client, Envoy, Origin, Redan, Reply, Site, Valkey, Version, request, until};
use serde_json::Value;

use crate::site;

const XFF: &str = "x-forwarded-for";

/// A gateway with these keys in `[server]`, and a route for each path and its keys.
fn gateway(origin: &Origin, server: &str, routes: &[(&str, &str)]) -> String {
    let url = origin.url();
    let mut text =
        format!("[server]\nlisten_http = '$HTTP'\n{server}\n[upstreams]\napp = '{url}'\n");
    for (path, keys) in routes {
        text += &format!("[[route]]\npath = '{path}'\nupstream = 'app'\n{keys}\n");
    }
    text + "[xds]\nlisten = '$XDS'\n"
}

/// A GET on a new connection from 127.0.0.`peer`.
async fn from(peer: u8, address: SocketAddr, target: &str, headers: &[(&str, &str)]) -> Reply {
    let mut client = Client::connect_from([127, 0, 0, peer].into(), address, Version::Http1).await;
    client.send(request("GET", target, headers, "")).await
}

async fn status(peer: u8, address: SocketAddr) -> u16 {
    from(peer, address, "/", &[]).await.status
}

async fn becomes(expected: u16, peer: u8, address: SocketAddr) {
    let what = format!("{expected} for 127.0.0.{peer}");
    until(&what, async || status(peer, address).await == expected).await;
}

/// What a command prints, or its error.
async fn attempt(mut command: Command, arguments: &[&str]) -> Result<String, String> {
    command.args(arguments);
    let output = tokio::process::Command::from(command)
        .output()
        .await
        .unwrap();
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout).unwrap()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

async fn cli(site: &Site, command: &str, arguments: &[&str]) -> String {
    attempt(site.command(command), arguments).await.unwrap()
}

async fn cli_error(site: &Site, command: &str, arguments: &[&str]) -> String {
    attempt(site.command(command), arguments).await.unwrap_err()
}

async fn cli_json(site: &Site, command: &str) -> Value {
    serde_json::from_str(&cli(site, command, &["--json"]).await).unwrap()
}

/// Two replicas with the same file but for its addresses, each with an Envoy.
struct Pair {
    valkey: Valkey,
    replicas: [Redan; 2],
    envoys: [Envoy; 2],
}

impl Pair {
    async fn start(config: &str) -> Option<Self> {
        let valkey = Valkey::start().await?;
        let [a, b] = [(); 2].map(|()| site(&format!("{config}{}", valkey.table())));
        let (a, b) = tokio::join!(a.serve(), b.serve());
        let bootstraps = [a.bootstrap("a"), b.bootstrap("b")];
        let envoys = tokio::join!(Envoy::start(&bootstraps[0]), Envoy::start(&bootstraps[1]));
        tokio::join!(a.accepted(1), b.accepted(1));
        Some(Self {
            valkey,
            replicas: [a, b],
            envoys: envoys.into(),
        })
    }

    fn addresses(&self) -> [SocketAddr; 2] {
        self.replicas.each_ref().map(|replica| replica.http)
    }

    fn save(&self, config: &str) {
        for replica in &self.replicas {
            replica.save(&format!("{config}{}", self.valkey.table()));
        }
    }
}

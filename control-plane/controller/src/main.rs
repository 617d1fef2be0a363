//! `redan-controller`: serves WafPolicies and CachePolicies to the proxies of Istio and Envoy Gateway.
//!
//! One replica leads, and does everything. `cluster` mirrors the objects that matter. From those,
//! `planner` compiles what each Gateway or workload enforces, and publishes it over xDS. `wiring`
//! connects their proxies, `webhook` keeps a new listener from starting before that, and `status`
//! writes back what came of each policy.

mod admin;
mod cluster;
mod credentials;
mod leader;
mod lease;
mod metrics;
mod options;
mod planner;
mod status;
mod targets;
mod uninstall;
mod webhook;
mod wiring;

use std::process::exit;

use clap::Parser;
use options::{Cli, Command};

#[tokio::main]
async fn main() {
    let command = Cli::parse().command;
    (tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false))
    .init();
    let outcome = match command {
        Command::Run(options) => leader::run(*options).await,
        Command::Uninstall(home) => uninstall::run(&home).await,
    };
    // A return would wait for the planner's thread.
    exit(outcome.map_or_else(
        |error| {
            tracing::error!("{}", redan_config::text::printable(&format!("{error:#}")));
            1
        },
        |()| 0,
    ))
}

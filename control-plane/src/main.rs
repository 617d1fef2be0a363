//! The `redan` command: an xDS control plane for the WAF and cache filters.
//!
//! A file goes through `config` (load, validate, compile) and `translate` (to Envoy resources) to
//! `xds` (to each node). `reload` repeats that on every change, and `daemon` ties it all together.

mod acme;
mod admin;
mod auth;
mod cli;
mod config;
mod daemon;
mod doctor;
mod explain;
mod export;
mod fetch;
mod init;
mod judge;
mod net;
mod oidc;
mod recording;
mod reload;
mod replay;
mod sites;
mod state;
mod stats;
mod supervisor;
mod terminal;
mod testing;
mod top;
mod translate;
mod tune;
mod xds;

fn main() -> std::process::ExitCode {
    cli::main()
}

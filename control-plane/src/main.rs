//! The `redan` command: an xDS control plane for the WAF and cache filters.
//!
//! A file goes through `config` (load, validate, compile) and `translate` (to Envoy resources) to
//! `xds` (to each node). `reload` repeats that on every change, and `daemon` ties it all together.
//! `bans`, `purging` and `rollout` keep their state in the `store`, which replicas share.

mod acme;
mod admin;
mod auth;
mod bans;
mod cli;
mod clock;
mod config;
mod daemon;
mod doctor;
mod duty;
mod events;
mod explain;
mod export;
mod fetch;
mod fleet;
mod handover;
mod init;
mod judge;
mod limits;
mod machine;
mod net;
mod networks;
mod oidc;
mod outlet;
mod purging;
mod recording;
mod reload;
mod replay;
mod reputation;
mod rollout;
mod sites;
mod state;
mod stats;
mod store;
mod supervisor;
mod terminal;
mod testing;
mod top;
mod translate;
mod tune;
mod xds;

use std::sync::{Mutex, MutexGuard, PoisonError};

fn main() -> std::process::ExitCode {
    cli::main()
}

/// A task that panics ends the process, so a poisoned lock needs no care of its own.
fn locked<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

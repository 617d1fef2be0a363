//! Real parts for end-to-end tests and benchmarks: an origin, clients, `redan` and Envoy.
//!
//! Everything listens on loopback and stops when it is dropped. Whatever fails or takes longer
//! than [`PATIENCE`] panics, so a test reads as request in, outcome out.

mod body;
mod client;
mod cluster;
pub mod memory;
mod origin;
mod process;
mod raw;
mod redan;
mod tls;
pub mod tools;
mod valkey;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Mutex;
use std::time::Duration;

pub use body::{Body, BodySender};
pub use client::{Client, Reply, Version, get, request, send};
pub use cluster::Cluster;
pub use http;
pub use origin::{Origin, Seen};
pub use process::{Envoy, Process, is_running};
pub use raw::{Raw, raw};
pub use redan::{Redan, Site, is_native, library};
pub use rustix::process::Signal;
pub use tls::Certificate;
pub use valkey::Valkey;

/// Only a failing test waits this long, so it can be generous to a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// A loopback address for another process to listen on.
pub fn free_address() -> SocketAddr {
    // A bound socket that does not listen keeps the OS from giving the port to anyone else, and
    // with SO_REUSEADDR on both sides the other process can still take it.
    static RESERVED: Mutex<Vec<tokio::net::TcpSocket>> = Mutex::new(Vec::new());
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    if cfg!(target_os = "linux") {
        RESERVED.lock().unwrap().push(socket);
    }
    address
}

/// Tries until there is a value.
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    patiently(what, async {
        loop {
            match attempt().await {
                Some(value) => return value,
                None => tokio::time::sleep(Duration::from_millis(25)).await,
            }
        }
    })
    .await
}

/// Tries until the condition holds.
pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    eventually(what, async || condition().await.then_some(())).await;
}

/// Awaits with a time limit.
pub async fn patiently<T>(what: &str, future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(PATIENCE, future).await;
    outcome.unwrap_or_else(|_| panic!("timed out waiting for {what}"))
}

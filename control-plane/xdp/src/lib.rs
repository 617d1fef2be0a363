//! Has Linux drop banned clients' packets before Envoy sees them.
//!
//! The `program` is put together at run time by a small `assembler`, so a build needs no compiler for
//! eBPF. Whatever it cannot read, it passes on, and Envoy's own check applies.

#[cfg(target_os = "linux")]
mod assembler;
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod filter;
#[cfg(target_os = "linux")]
mod program;

use std::net::SocketAddr;

pub use filter::Filter;

/// Only packets to one of these are dropped.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listener {
    Tcp(SocketAddr),
    Udp(SocketAddr),
}

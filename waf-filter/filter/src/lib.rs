//! The WAF as a filter: it chooses a request's profile, shows the request to the engine, and does
//! what the engine decides. Start at [`Filter`], whose callbacks are a request's way.
//!
//! The engine says whether to release, hold or refuse. This crate knows how to do that in Envoy:
//! where a held body waits (`buffer`), how a heavy one takes turns with other requests (`job`,
//! `parked`, `schedule`) or goes to another thread (`offload`), and what clients and logs are told (`report`).
//!
//! It depends on the engine, the compiler and the filter API, and on no host.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod buffer;
mod challenge;
mod enforcer;
mod filter;
mod host;
mod job;
mod metrics;
mod offload;
mod parked;
mod plugin;
mod policy;
mod report;
mod schedule;
mod scoring;
mod trial;

pub use buffer::SENT_ONCE;
pub use filter::Filter;
pub use policy::{Policy, Retain};

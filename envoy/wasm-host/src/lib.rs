//! Host calls, metrics and properties for the Wasm modules.
//!
//! The proxy-wasm SDK dispatches the callbacks. Its host calls panic on a status that they do not
//! expect and on bytes that are not UTF-8, and one panic fails every request on a worker, so the
//! modules make their host calls through this crate instead.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod abi;
mod headers;
mod http;
mod metric;
mod property;
mod queue;
mod runtime;
pub mod shared;

pub use abi::{Error, Result};
pub use headers::{Headers, Pairs};
pub use http::{
    Body, HeaderMap, Reply, answer_body, resume_request, resume_response, select_context,
};
pub use metric::Metric;
pub use property::{
    Property, memory_allowance, node_metadata, note_response_rules, route_metadata, set_property,
};
pub use queue::Queue;
pub use runtime::{
    Level, fill_random, has_env, log, log_panics, now, plugin_configuration, set_tick_period,
    vm_configuration,
};

//! Redan's HTTP cache as a filter: it carries out on Envoy's streams what `redan-cache-core` decides.
//!
//! A request's way is at the top of `request.rs`, and its response's at the top of `response.rs`.
//! The filter never holds a response: it copies one as it passes.
//!
//! It may depend on the cache's core, `redan-filter-api`, `redan-http` and `redan-routing`, never on
//! a host.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod calls;
mod exchange;
mod filter;
mod head;
mod metrics;
mod pacing;
mod plugin;
mod replies;
mod request;
mod response;
mod settings;
mod worker;

pub use filter::Filter;

//! Runs a filter written against `redan-filter-api` as a proxy-wasm 0.2.1 module:
//! `redan_wasm_host::export_http_filter!(MyFilter);` is all that a module needs.
//!
//! It takes the place of the proxy-wasm SDK, whose host calls panic on a status that they do not
//! expect and on bytes that are not UTF-8. One panic fails every request on a worker.
//!
//! It depends on the filter API alone, and knows no filter.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod abi;
mod call;
mod exports;
mod metric;
mod queue;
mod runtime;
mod store;
mod stream;
#[doc(hidden)]
pub mod vm;

/// The host, as a filter sees it. Envoy knows which context is current, so it carries nothing.
#[derive(Clone, Copy)]
struct Envoy;

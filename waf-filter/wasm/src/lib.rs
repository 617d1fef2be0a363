//! Redan's web application firewall as a proxy-wasm module: the host's callbacks, and no more.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod exports;
mod filter;
mod holder;
mod host;
mod job;
mod policy;
mod report;
mod schedule;
mod trial;

/// Inside Envoy it is quicker than Rust's own. See docs/performance.md.
#[cfg(target_family = "wasm")]
#[global_allocator]
static ALLOCATOR: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

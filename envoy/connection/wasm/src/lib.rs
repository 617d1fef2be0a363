//! Redan's connection limits as a proxy-wasm network filter.
//!
//! It does without the SDK, which exports every callback. Envoy skips those that a module lacks, so
//! this one runs when a connection opens and when it closes, and never for its bytes.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod abi;
mod filter;

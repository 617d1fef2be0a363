//! Redan's static file server as a proxy-wasm module.
//!
//! The sites are the VM's configuration, not the plugin's. Envoy keeps one copy of that for all
//! workers and lets a VM read any part of it at any time, so no VM holds a site. A new bundle gets
//! new VMs, and a request stays with the VM in which it began.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod exchange;
mod metrics;
mod root;

proxy_wasm::main! {{
    redan_filter_support::log_panics();
    proxy_wasm::set_root_context(|_| Box::<root::Root>::default());
}}

//! Redan's HTTP cache as a proxy-wasm module.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod asked;
mod calls;
mod exchange;
mod metrics;
mod paced;
mod replies;
mod root;
mod stalls;
mod waiters;
mod worker;

proxy_wasm::main! {{
    redan_filter_support::log_panics();
    proxy_wasm::set_root_context(|_| Box::<root::Root>::default());
}}

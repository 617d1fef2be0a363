//! Runs filters that are written against `redan-filter-api` as an Envoy dynamic module.
//!
//! ```ignore
//! redan_native_host::export_module![redan_native_host::http::<MyFilter>("my.filter")];
//! ```
//!
//! Envoy gives such a module less than a Wasm VM: no store, and on a worker no timer, queue or call
//! that outlives a request. This crate supplies them. All `unsafe` code is in `abi`.
//!
//! It depends on the filter API alone, and knows no filter.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable,
    clippy::undocumented_unsafe_blocks
)]

#[allow(unsafe_code, reason = "Envoy's interface is C")]
mod abi;
mod bell;
mod configs;
mod envoy;
mod http;
mod metrics;
mod network;
mod plugins;
mod pool;
mod scope;
mod shared;
mod stream;

pub use abi::hooks::Filter;
#[doc(hidden)]
pub use abi::hooks::init;
pub use http::http;
pub use network::network;

/// Makes this crate a dynamic module with these [`Filter`]s.
#[macro_export]
macro_rules! export_module {
    ($($filter:expr),* $(,)?) => {
        #[allow(unsafe_code, reason = "only to give the function its name in the library")]
        #[unsafe(no_mangle)]
        extern "C" fn envoy_dynamic_module_on_program_init() -> *const std::ffi::c_char {
            $crate::init(|| vec![$($filter),*])
        }
    };
}

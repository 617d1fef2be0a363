//! The network filter that limits open connections, in all and by client.
//!
//! It depends on the filter API, and on no host. The control plane uses it to write its [`Settings`].

#![cfg_attr(
    not(test),
    deny(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic,
        clippy::indexing_slicing,
        clippy::unreachable
    )
)]

mod filter;
mod ledger;
mod settings;
#[cfg(test)]
mod tests;

pub use filter::Filter;
pub use settings::{Network, Settings, Transport};

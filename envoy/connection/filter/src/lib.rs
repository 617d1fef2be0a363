//! Counts open connections, in all and by client. No host, no I/O, no clock.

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

mod ledger;
mod settings;
#[cfg(test)]
mod tests;

pub use ledger::{Ledger, Limit, Seat, Shared};
pub use settings::{Network, Settings, Transport};

//! The parts of RFC 9110 that answering from memory needs, for the cache and for static sites.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

pub mod coding;
pub mod conditional;
mod date;
pub mod fields;
pub mod pacing;
pub mod range;

pub use date::date;
pub use fields::{Field, Fields};

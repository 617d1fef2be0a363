//! The parts of RFC 9110 that answering from memory needs, for the cache and for static sites,
//! and what else all filters share of HTTP. It depends on no other crate of ours, and on no host.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod bom;
pub mod coding;
pub mod conditional;
mod date;
pub mod fields;
pub mod pacing;
pub mod page;
pub mod range;

pub use bom::{str_without_bom, without_bom};
pub use date::date;
pub use fields::{Field, Fields};

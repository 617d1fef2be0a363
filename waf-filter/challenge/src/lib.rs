//! A proof of work for browsers, for which no node keeps any state.
//!
//! The [`page`] has a signed puzzle. Its script adds a solution, keeps both in a cookie, and loads
//! the same address again. So there is no endpoint and no return address, and to show a solution
//! twice is only to show the cookie, which is good for one client until a fixed time.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

pub mod keys;
pub mod page;
mod puzzle;

pub use puzzle::{COOKIE, Client, Puzzle};

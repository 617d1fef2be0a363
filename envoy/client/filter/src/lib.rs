//! The client filter's settings and logic, without a host: origin tags, and the tarpit's ceiling.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod seats;
mod table;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

pub use seats::Seats;
pub use table::{Builder, Table, Tag};

/// The request header with the client's tags, joined by commas.
pub const HEADER: &str = "x-redan-tags";

pub const COUNTRY: &str = "country:";
pub const CONTINENT: &str = "continent:";
pub const ASN: &str = "asn:";

/// Travels beside the module that reads it, so its encoding needs no version.
#[derive(Serialize, Deserialize)]
pub struct Settings<'a> {
    pub origins: Option<Cow<'a, Table>>,
    pub tarpit: Option<Tarpit>,
}

#[derive(Serialize, Deserialize)]
pub struct Tarpit {
    pub delay_millis: u64,
    pub max_held: u32,
    /// The details of the replies to hold.
    pub details: Vec<String>,
}

impl Settings<'_> {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

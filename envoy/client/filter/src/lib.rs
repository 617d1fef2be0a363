//! The filter for origin tags and the tarpit. It is first in the chain, so every filter sees the
//! tags, and every refusal passes it last.
//!
//! It depends on the filter API, and on no host. The control plane uses it to write its [`Settings`].

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod filter;
mod metrics;
mod occupancy;
mod settings;
mod table;
mod tags;
mod tarpit;

pub use filter::Filter;
pub use settings::{Settings, Tarpit};
pub use table::{Builder, Table, Tag};
pub use tags::{ASN, CONTINENT, COUNTRY, HEADER};

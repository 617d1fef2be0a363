//! Host and path patterns, and the choice of a policy for a request in an Envoy whose routes are
//! not ours. Filters and the control plane share it, so it depends on no other crate of ours.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod host;
mod mesh;
mod path;
mod readings;
mod rule;
mod table;
#[cfg(test)]
mod tests;
mod tree;

pub use host::{HostPattern, is_dns_name};
pub use mesh::Mesh;
pub use path::{PathPattern, Segment};
pub use readings::path_readings;
pub use rule::{Bodies, Metadata, Rule, RuleError};
pub use table::{Choice, Facts, Table};

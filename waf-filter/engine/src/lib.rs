//! Request model, body parsers and rule evaluation, with no host, no I/O and no clock.
//!
//! A [`Plan`] is a compiled policy. An [`Exchange`] takes one request through one of its profiles.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod audit;
pub mod body;
pub mod checks;
mod entropy;
mod evidence;
mod exchange;
pub mod exclusion;
mod familiar;
mod finding;
mod host;
mod inspection;
mod mask;
pub mod matching;
pub mod plan;
pub mod request;
pub mod seclang;
pub mod signatures;
pub mod transform;
pub mod turns;

pub use audit::{AuditRecord, Origin, masked_path};
pub use evidence::Evidence;
pub use exchange::{Budget, Decision, Exchange, Outcome};
pub use finding::{Finding, Gate};
pub use host::{Host, Offline};
pub use plan::Plan;

//! Judges requests by a compiled WAF policy: the request model, body parsers and rule evaluation.
//!
//! A [`Plan`] is a compiled policy. An [`Exchange`] takes one request through one of its profiles, and
//! returns a [`Decision`] for each part that it is shown. Below it, `inspection` applies the gates,
//! `scanner` the [`signatures`], and `evaluator` the [`seclang`] rules.
//!
//! It does no I/O and has no clock: all that comes through [`Host`]. It may depend on `redan-http`,
//! `redan-routing` and the filter API's store, and never on the compiler or a host.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

pub mod anomaly;
mod audit;
pub mod body;
pub mod checks;
pub mod condition;
mod entropy;
mod evaluator;
mod evidence;
mod exchange;
pub mod exclusion;
mod finding;
mod host;
mod inspection;
mod mask;
pub mod matching;
mod memo;
pub mod plan;
mod referer;
pub mod request;
mod scanner;
pub mod seclang;
pub mod signatures;
pub mod transform;
pub mod turns;
pub mod wildcard;

pub use audit::{AuditRecord, Origin, masked_path};
pub use evidence::{Evidence, Excused};
pub use exchange::{Budget, Decision, Exchange, Outcome};
pub use finding::{Finding, Gate};
pub use host::{Host, Offline};
pub use plan::Plan;

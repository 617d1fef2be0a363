//! What a policy does with a request, found without an Envoy: `explain`, `replay`, `tune`, `learn`
//! and rule tests.
//!
//! [`recording`] reads traffic, and [`simulator`] sends each request through a model of the gateway and
//! the real WAF. The crate depends on `redan-translate` for the route table that Envoy would get, and
//! on nothing that serves.

pub mod events;
pub mod explain;
pub mod http1;
pub mod learn;
mod page;
pub mod recording;
pub mod replay;
pub mod rule_tests;
pub mod simulator;
pub mod terminal;
pub mod tune;
mod verdict;

pub use verdict::Verdict;

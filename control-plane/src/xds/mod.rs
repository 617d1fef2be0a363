//! The discovery services: ADS in its state-of-the-world form, and standalone ECDS in both.
//!
//! `subscription` and `session` hold the protocol and do no I/O. `hub` is what all streams share,
//! with `feed` for what is served and `roster` for who is there. `stream` joins the two, and
//! `grpc`, `wire` and `server` connect it to the network. `metrics` takes the nodes' statistics.

#[cfg(test)]
mod delta_tests;
mod feed;
mod grpc;
mod hub;
#[cfg(test)]
mod hub_tests;
mod metrics;
mod overlay;
mod purges;
mod roster;
mod server;
mod session;
mod snapshot;
mod stream;
mod subscription;
#[cfg(test)]
mod tests;
mod wire;

pub use feed::{Feed, Offer, Publication, Rejection};
pub use hub::{Hub, Revised, Served};
pub use overlay::Topic;
pub use purges::Purges;
pub use roster::{Caller, Candidate, Node, Refusal, Service};
pub use server::{serve, serve_only_ads};
pub use session::Progress;
pub use snapshot::{Canary, Kind, PolicyVersions, Resource, Snapshot, abbreviate};

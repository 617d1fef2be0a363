//! The aggregated discovery service, in its state-of-the-world form.
//!
//! `subscription` and `session` hold the protocol and do no I/O. `hub` is what all streams share,
//! and `server` connects them to gRPC.

mod hub;
mod purges;
mod server;
mod session;
mod snapshot;
mod subscription;
#[cfg(test)]
mod tests;

pub use hub::{Hub, Node, Publication, Rejection};
pub use server::serve;
pub use session::Progress;
pub use snapshot::{Kind, PolicyVersions, Resource, Snapshot};

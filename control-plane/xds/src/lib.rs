//! The discovery services: ADS in its state-of-the-world form, and standalone ECDS in both.
//!
//! `subscription` and `session` hold the protocol and do no I/O. The [`Hub`] is what all streams
//! share, with `publication` for what is served and `registry` for who is connected. `stream` joins
//! the two, and `grpc`, `wire` and [`transport`] connect it to the network.
//!
//! The crate serves the snapshots that `redan-translate` makes, and depends on nothing above that.
//! Bans and purges reach it only as an [`Overlay`].

#[cfg(test)]
mod delta_tests;
mod grpc;
mod hub;
#[cfg(test)]
mod hub_tests;
mod overlay;
mod progress;
mod publication;
mod registry;
mod session;
mod stream;
mod subscription;
#[cfg(test)]
mod tests;
pub mod transport;
mod wire;

pub use grpc::{Ads, Ecds, MAX_MESSAGE_BYTES, server};
pub use hub::{Hub, Served};
pub use overlay::{Overlay, Topic};
pub use progress::Progress;
pub use publication::{Publication, Rejection};
pub use registry::{Client, Node, Refusal, Service, Subscriber};

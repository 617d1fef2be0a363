//! Connections to the xDS and admin ports, and who is at their other end.
//!
//! `accept` makes each connection's [`Peer`] from the port's policy, and `connection` ends it once
//! the policy would make another.

mod accept;
mod admission;
mod connection;
mod host;
mod peer;
mod primary;
mod refusals;

pub use accept::{Incoming, accept, accept_private};
pub use connection::Io;
pub use host::names_loopback;
pub use peer::Peer;
pub use primary::Primary;

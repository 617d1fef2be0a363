//! Who may use the xDS and admin ports.
//!
//! A [`Door`] is one port's rules, and the [`Gate`] holds those in force. `accept` makes each
//! connection's [`Peer`] from them, and `connection` ends it once they would make another.

mod accept;
pub mod client;
mod connection;
mod door;
mod gate;
mod identity;
pub mod issue;
mod peer;
mod refusals;
mod token;

pub use accept::{Incoming, accept, accept_private};
pub use door::{Door, Port, Tls};
pub use gate::Gate;
pub use identity::{Identity, IdentityPattern};
pub use peer::Peer;
pub use token::Token;

// It is deprecated for lacking post-quantum key exchange. rcgen and `[tls]` use ring already, and
// it builds in a fraction of the alternative's time.
#[allow(deprecated)]
pub fn provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

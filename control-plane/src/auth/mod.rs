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
mod p521;
mod peer;
mod refusals;
mod token;

use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;

pub use accept::{Incoming, accept, accept_private};
pub use door::{Door, Port, Tls};
pub use gate::Gate;
pub use identity::{Identity, IdentityPattern};
pub use peer::Peer;
pub use token::Token;

// It is deprecated for lacking post-quantum key exchange. rcgen and `[tls]` use ring already, and
// it builds in a fraction of the alternative's time.
#[allow(deprecated)]
pub fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> =
        LazyLock::new(|| p521::add_to(rustls::crypto::ring::default_provider()).into());
    PROVIDER.clone()
}

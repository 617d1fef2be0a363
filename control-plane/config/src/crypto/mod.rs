//! The cryptography behind each TLS connection of the control plane's own.

mod p521;

use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;

/// ring's algorithms, and the curve P-521, which it lacks.
// It is deprecated for lacking post-quantum key exchange. rcgen and `[tls]` use ring already, and
// it builds in a fraction of the alternative's time.
#[allow(deprecated)]
pub fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> =
        LazyLock::new(|| p521::add_to(rustls::crypto::ring::default_provider()).into());
    PROVIDER.clone()
}

//! Obtains and renews certificates.

//! Certificates, protocols and listeners.

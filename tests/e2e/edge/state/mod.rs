//! ACME, listen addresses and connection limits.

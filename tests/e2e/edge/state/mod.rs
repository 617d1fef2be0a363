//! ACME, listen addresses and connection limits.

mod acme;
mod addresses;
mod connections;
mod orders;
mod pebble;
mod replicas;
mod validation;

const PAIR: &str = "[tls]\ncert_path = 'tls.crt'\nkey_path = 'tls.key'\n";
const XDS: &str = "[xds]\nlisten = '$XDS'\n";

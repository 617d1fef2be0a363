//! The built Wasm modules, as bytes.

/// `redan-waf.wasm`.
pub static WAF: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/redan_waf.wasm"));

/// `redan-cache.wasm`.
pub static CACHE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/redan_cache.wasm"));

/// `redan-site.wasm`.
pub static SITE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/redan_site.wasm"));

/// `redan-connections.wasm`.
pub static CONNECTIONS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/redan_connections.wasm"));

/// `redan-clients.wasm`.
pub static CLIENTS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/redan_clients.wasm"));

//! The built modules, as bytes.

/// `redan-waf.wasm`.
pub static WAF: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/redan_waf.wasm"));

/// The same without the rule compiler.
pub static WAF_PRECOMPILED: &[u8] =
    include_bytes!(concat!(env!("OUT_DIR"), "/redan_waf_precompiled.wasm"));

/// `redan-cache.wasm`.
pub static CACHE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/redan_cache.wasm"));

/// `redan-site.wasm`.
pub static SITE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/redan_site.wasm"));

/// `redan-connections.wasm`.
pub static CONNECTIONS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/redan_connections.wasm"));

/// `redan-clients.wasm`.
pub static CLIENTS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/redan_clients.wasm"));

/// All the filters as a dynamic module for this platform. Empty if the build left it out.
pub static NATIVE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/native"));

//! Redan's web application firewall as a proxy-wasm module.

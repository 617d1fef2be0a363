//! Redan's HTTP cache as a proxy-wasm module.

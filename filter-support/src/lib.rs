//! Host calls, metrics and properties for both Wasm modules.

//! Redan's web application firewall as a proxy-wasm module.

redan_wasm_host::export_http_filter!(redan_waf_filter::Filter);

/// Inside Envoy it is quicker than Rust's own.
#[cfg(target_family = "wasm")]
#[global_allocator]
static ALLOCATOR: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

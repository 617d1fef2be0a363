//! The WAF's module without the rule compiler, for a control plane that sends it with its own bundles.
//! Envoy compiles all of a module's code at each start.

redan_wasm_host::export_http_filter!(redan_waf_filter::Filter<false>);

#[cfg(target_family = "wasm")]
#[global_allocator]
static ALLOCATOR: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

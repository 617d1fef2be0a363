//! Redan's HTTP cache as a proxy-wasm module.

redan_wasm_host::export_http_filter!(redan_cache_filter::Filter);

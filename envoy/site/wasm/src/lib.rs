//! Redan's static file server as a proxy-wasm module.

redan_wasm_host::export_http_filter!(redan_site_filter::Filter);

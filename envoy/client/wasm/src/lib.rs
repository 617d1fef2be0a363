//! Origin tags and the tarpit as a proxy-wasm module.

redan_wasm_host::export_http_filter!(redan_client_filter::Filter);

//! Redan's connection limits as a proxy-wasm module.

redan_wasm_host::export_network_filter!(redan_connection_filter::Filter);

//! Redan's web application firewall as a proxy-wasm module: the host's callbacks, and no more.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod filter;
mod holder;
mod host;
mod policy;
mod report;
mod trial;

use std::rc::Rc;

use proxy_wasm::traits::{Context, HttpContext, RootContext};
use proxy_wasm::types::ContextType;
use redan_filter_support::{Level, log, log_panics, plugin_configuration};

use crate::filter::Filter;
use crate::policy::Policy;

/// Inside Envoy it is quicker than Rust's own. See docs/performance.md.
#[cfg(target_family = "wasm")]
#[global_allocator]
static ALLOCATOR: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

proxy_wasm::main! {{
    log_panics();
    proxy_wasm::set_root_context(|_| Box::new(Root(None)));
}}

/// One configuration. A change makes a new root, and requests in flight finish on the old one.
struct Root(Option<Rc<Policy>>);

impl Context for Root {}

impl RootContext for Root {
    fn on_configure(&mut self, size: usize) -> bool {
        let configuration = plugin_configuration(size).map_err(|error| error.to_string());
        match configuration.and_then(|bytes| Policy::load(&bytes).map_err(|e| e.to_string())) {
            Ok(policy) => {
                self.0 = Some(policy);
                true
            }
            Err(cause) => {
                log(
                    Level::Error,
                    format!("redan-waf: configuration refused: {cause}"),
                );
                false
            }
        }
    }

    fn create_http_context(&self, _: u32) -> Option<Box<dyn HttpContext>> {
        Some(Box::new(Filter::new(self.0.clone())))
    }

    fn get_type(&self) -> Option<ContextType> {
        Some(ContextType::HttpContext)
    }
}

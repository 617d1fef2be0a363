//! The index of one bundle.

use std::rc::Rc;

use proxy_wasm::traits::{Context, HttpContext, RootContext};
use proxy_wasm::types::ContextType;
use redan_filter_support::{Level, log, vm_configuration};
use redan_site_core::Index;

use crate::exchange::Exchange;
use crate::metrics;

#[derive(Default)]
pub struct Root {
    index: Rc<Index>,
}

impl Context for Root {}

impl RootContext for Root {
    fn on_vm_start(&mut self, size: usize) -> bool {
        match Index::load(size, |range| vm_configuration(range).ok()) {
            Ok(index) => {
                metrics::loaded(&index, size);
                self.index = Rc::new(index);
                true
            }
            Err(error) => {
                log(Level::Error, format!("cannot load the sites: {error}"));
                false
            }
        }
    }

    fn get_type(&self) -> Option<ContextType> {
        Some(ContextType::HttpContext)
    }

    fn create_http_context(&self, _: u32) -> Option<Box<dyn HttpContext>> {
        Some(Box::new(Exchange::new(self.index.clone())))
    }
}

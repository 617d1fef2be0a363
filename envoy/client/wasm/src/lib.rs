//! Origin tags and the tarpit, as a proxy-wasm module. It is first in the chain, so every filter
//! sees the tags, and every refusal passes it last.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod tags;
mod tarpit;

use std::rc::Rc;

use proxy_wasm::traits::{Context, HttpContext, RootContext};
use proxy_wasm::types::{Action, ContextType};
use redan_clients_core::Settings;
use redan_filter_support::{log_panics, plugin_configuration};

use crate::tags::Tagger;
use crate::tarpit::Tarpit;

proxy_wasm::main! {{
    log_panics();
    proxy_wasm::set_root_context(|_| Box::new(Root::default()));
}}

/// One configuration. A change makes a new root, and the old one lets go of what it holds.
#[derive(Clone, Default)]
struct Root {
    tagger: Option<Rc<Tagger>>,
    tarpit: Option<Rc<Tarpit>>,
}

impl Context for Root {}

impl RootContext for Root {
    fn on_configure(&mut self, size: usize) -> bool {
        let Some(settings) = Settings::decode(&plugin_configuration(size).unwrap_or_default())
        else {
            return false;
        };
        self.tagger = (settings.origins).map(|table| Rc::new(Tagger::new(table.into_owned())));
        self.tarpit = settings.tarpit.map(Tarpit::start).map(Rc::new);
        true
    }

    fn on_tick(&mut self) {
        self.tarpit.iter().for_each(|tarpit| tarpit.release_due());
    }

    fn create_http_context(&self, id: u32) -> Option<Box<dyn HttpContext>> {
        let (root, held_until) = (self.clone(), None);
        Some(Box::new(Filter {
            id,
            root,
            held_until,
        }))
    }

    fn get_type(&self) -> Option<ContextType> {
        Some(ContextType::HttpContext)
    }
}

struct Filter {
    id: u32,
    root: Root,
    held_until: Option<u64>,
}

impl Filter {
    fn step(&self) -> Action {
        match self.root.tarpit.as_ref().zip(self.held_until) {
            Some((tarpit, until)) if tarpit.holds(until, self.id) => Action::Pause,
            _ => Action::Continue,
        }
    }
}

impl Context for Filter {}

impl HttpContext for Filter {
    fn on_http_request_headers(&mut self, _: usize, _: bool) -> Action {
        self.root
            .tagger
            .iter()
            .for_each(|tagger| tagger.tag_request());
        Action::Continue
    }

    fn on_http_response_headers(&mut self, _: usize, _: bool) -> Action {
        self.held_until = (self.root.tarpit.as_ref()).and_then(|tarpit| tarpit.consider(self.id));
        self.step()
    }

    fn on_http_response_body(&mut self, _: usize, _: bool) -> Action {
        self.step()
    }
}

impl Drop for Filter {
    /// The client may have left first.
    fn drop(&mut self) {
        if let Some((tarpit, until)) = self.root.tarpit.as_ref().zip(self.held_until) {
            tarpit.forget(until, self.id);
        }
    }
}

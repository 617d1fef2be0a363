//! One request's callbacks.

use std::borrow::Cow;
use std::rc::Rc;

use proxy_wasm::traits::{Context, HttpContext};
use proxy_wasm::types::Action;
use redan_filter_support::{HeaderMap, Property, Reply, route_metadata, vm_configuration};
use redan_http::Fields;
use redan_site_core::{Body, Index, NAME_IN_METADATA, answer};

use crate::metrics;

pub struct Exchange {
    index: Rc<Index>,
    /// The type and length of a body that we did not pass on. Envoy drops both from such a reply.
    described: Option<(String, usize)>,
}

impl Exchange {
    pub fn new(index: Rc<Index>) -> Self {
        Self {
            index,
            described: None,
        }
    }

    fn reply(&mut self) -> Option<()> {
        let headers = HeaderMap::Request.read().ok()?;
        let request = Fields(&headers.to_vec());
        let (filter, key) = NAME_IN_METADATA;
        let route = route_metadata(filter, key).or_else(|| Property::ROUTE_NAME.get())?;
        let response = answer(&self.index, str::from_utf8(&route).ok()?, request)?;
        let body: Cow<'_, [u8]> = match response.body.clone() {
            Body::Text(text) => text.as_bytes().into(),
            Body::Stored(part) if part.is_empty() || request.first(":method") == Some(b"HEAD") => {
                self.described = Some((response.header("content-type")?.to_owned(), part.len()));
                Cow::default()
            }
            Body::Stored(part) => vm_configuration(part).ok()?.into(),
        };
        let reply = Reply {
            status: response.status,
            details: "redan_site",
            headers: &response.headers(),
            body: &body,
            grpc_status: None,
        };
        reply.send().ok()?;
        metrics::answered(response.status);
        Some(())
    }
}

impl Context for Exchange {}

impl HttpContext for Exchange {
    fn on_http_request_headers(&mut self, _: usize, _: bool) -> Action {
        match self.reply() {
            Some(()) => Action::Pause,
            // The route itself answers 503.
            None => Action::Continue,
        }
    }

    fn on_http_response_headers(&mut self, _: usize, _: bool) -> Action {
        if let Some((content_type, length)) = self.described.take() {
            // The response is usable without them, so a failure here is no reason to stop.
            let _ = HeaderMap::Response.set("content-type", content_type.as_bytes());
            let _ = HeaderMap::Response.set("content-length", length.to_string().as_bytes());
        }
        Action::Continue
    }
}

//! One request's callbacks.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

use proxy_wasm::traits::{Context, HttpContext};
use proxy_wasm::types::Action;
use redan_filter_support::{
    HeaderMap, Property, Reply, node_metadata, route_metadata, vm_configuration,
};
use redan_http::Fields;
use redan_http::pacing::{self, MAX_UNPACED_LEN, NODE_MARK, Progress};
use redan_site_core::{Body, Index, NAME_IN_METADATA, Response, answer};

use crate::metrics;

pub struct Exchange {
    index: Rc<Index>,
    /// The type and length of a body that we did not pass on. Envoy drops both from such a reply.
    described: Option<(String, usize)>,
    /// A large file, which goes at the client's pace: its status, and its place in the bundle.
    paced: Option<(u16, Range<usize>)>,
    progress: Progress,
}

impl Exchange {
    pub fn new(index: Rc<Index>) -> Self {
        Self {
            index,
            described: None,
            paced: None,
            progress: Progress::default(),
        }
    }

    fn reply(&mut self, has_body: bool) -> Option<Action> {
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
            Body::Stored(part)
                if part.len() > MAX_UNPACED_LEN
                    && !has_body
                    && node_metadata(NODE_MARK).is_some() =>
            {
                lead_to_pacer(&response)?;
                metrics::answered(response.status);
                self.paced = Some((response.status, part));
                return Some(Action::Continue);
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
        Some(Action::Pause)
    }
}

fn lead_to_pacer(response: &Response<'_>) -> Option<()> {
    for (name, value) in response.headers() {
        let name = [pacing::HEADER.as_bytes(), b"-", name].concat();
        HeaderMap::Request.add(name, value).ok()?;
    }
    HeaderMap::Request.add(pacing::HEADER, b"1").ok()
}

impl Context for Exchange {}

impl HttpContext for Exchange {
    fn on_http_request_headers(&mut self, _: usize, end_of_stream: bool) -> Action {
        // Without a reply or a mark, the route itself answers 503.
        self.reply(!end_of_stream).unwrap_or(Action::Continue)
    }

    fn on_http_response_body(&mut self, size: usize, _: bool) -> Action {
        if let Some((_, file)) = &self.paced {
            let part = self.progress.advance(size, file.len());
            let bytes = vm_configuration(file.start + part.start..file.start + part.end);
            let _ = redan_filter_support::Body::Response.replace(size, &bytes.unwrap_or_default());
        }
        Action::Continue
    }

    fn on_http_response_headers(&mut self, _: usize, _: bool) -> Action {
        // Anything but the pacer's answer is an error, and passes as it is.
        let is_pacers = || {
            HeaderMap::Response
                .get(pacing::HEADER)
                .is_ok_and(|mark| !mark.is_empty())
        };
        self.paced.take_if(|_| !is_pacers());
        if let Some((status, file)) = &self.paced {
            let _ = HeaderMap::Response.remove(pacing::HEADER);
            let _ = HeaderMap::Response.set(":status", status.to_string().as_bytes());
            let _ = HeaderMap::Response.set("content-length", file.len().to_string().as_bytes());
        }
        if let Some((content_type, length)) = self.described.take() {
            // The response is usable without them, so a failure here is no reason to stop.
            let _ = HeaderMap::Response.set("content-type", content_type.as_bytes());
            let _ = HeaderMap::Response.set("content-length", length.to_string().as_bytes());
        }
        Action::Continue
    }
}

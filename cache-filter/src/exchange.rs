//! One request's callbacks. A response is never held: the cache copies it as it passes.

use std::mem;
use std::rc::Rc;

use proxy_wasm::traits::{Context, HttpContext};
use proxy_wasm::types::Action;
use redan_cache_core::{
    Bypass, Decision, Fields, Fill, Forward, Handling, Hit, NotStored, PROTOCOL_HEADER, Request,
    Routes, UPSTREAM_HEADER,
};
use redan_filter_support::{Body, HeaderMap, Headers, Property, Reply, Result, now};

use crate::metrics;
use crate::worker::with_cache;

pub struct Exchange {
    routes: Option<Rc<Routes>>,
    /// Kept because Envoy no longer shows them when the response arrives.
    headers: Headers,
    route: Vec<u8>,
    has_body: bool,
    phase: Phase,
}

#[derive(Default)]
enum Phase {
    #[default]
    Idle,
    /// Our reply is on its way through our own response callbacks.
    Serving(Hit),
    Forwarding(Forward),
    Filling(Box<Fill>),
}

impl Exchange {
    pub fn new(routes: Option<Rc<Routes>>) -> Self {
        Self {
            routes,
            headers: Headers::default(),
            route: Vec::new(),
            has_body: false,
            phase: Phase::Idle,
        }
    }

    fn with_request<T>(&self, action: impl FnOnce(&Request<'_>) -> T) -> T {
        let settings = self.routes.as_ref().map(|routes| routes.find(&self.route));
        let (profile, upstream) = settings.unwrap_or_default();
        action(&Request {
            headers: Fields(&self.headers.to_vec()),
            has_body: self.has_body,
            route: &self.route,
            upstream,
            profile,
        })
    }

    fn decide(&mut self) -> Option<Decision> {
        self.headers = HeaderMap::Request.read().ok()?;
        self.route = Property::ROUTE_NAME.get().unwrap_or_default();
        let now = now().ok()?;
        self.with_request(|request| with_cache(|cache| cache.on_request(request, now)))
    }

    fn forward(&mut self, forward: Forward) -> Action {
        metrics::forwarded(forward.reason());
        self.phase = Phase::Forwarding(forward);
        Action::Continue
    }

    fn judge(&self, forward: Forward) -> Option<Handling> {
        let (response, now) = (HeaderMap::Response.read().ok()?, now().ok()?);
        let response = response.to_vec();
        self.with_request(|request| {
            with_cache(|cache| cache.on_response(forward, request, Fields(&response), now))
        })
    }

    fn receive(&mut self, forward: Forward) {
        let reason = forward.reason();
        let mut refusal = None;
        match self.judge(forward) {
            Some(Handling::Fill(fill)) => self.phase = Phase::Filling(fill),
            Some(Handling::Refuse(why)) => refusal = Some(why),
            Some(Handling::Ignore) => {}
            None => refusal = Some(NotStored::Busy),
        }
        refusal.inspect(|&why| metrics::not_stored(why));
        self.headers = Headers::default();
        // The response is right without these edits, so a failure here is no reason to stop.
        for name in [UPSTREAM_HEADER, PROTOCOL_HEADER] {
            let _ = HeaderMap::Response.remove(name);
        }
        let _ = HeaderMap::Response.add("cache-status", reason.cache_status(refusal).as_bytes());
    }

    fn commit(&mut self) {
        if let Phase::Filling(fill) = mem::take(&mut self.phase)
            && let Some(Err(why)) = with_cache(|cache| cache.commit(*fill))
        {
            metrics::not_stored(why);
        }
    }
}

impl HttpContext for Exchange {
    fn on_http_request_headers(&mut self, _: usize, end_of_stream: bool) -> Action {
        self.has_body = !end_of_stream;
        match self.decide() {
            Some(Decision::Hit(hit)) if serve(&hit).is_ok() => {
                metrics::hit();
                self.phase = Phase::Serving(hit);
                Action::Pause
            }
            Some(Decision::Unsatisfiable) if refuse().is_ok() => {
                metrics::unsatisfiable();
                Action::Pause
            }
            Some(Decision::Forward(forward)) => self.forward(forward),
            _ => self.forward(Forward::bypass(Bypass::Unavailable)),
        }
    }

    fn on_http_response_headers(&mut self, _: usize, end_of_stream: bool) -> Action {
        match mem::take(&mut self.phase) {
            Phase::Serving(hit) => _ = repair(&hit),
            Phase::Forwarding(forward) => self.receive(forward),
            Phase::Idle | Phase::Filling(_) => {}
        }
        if end_of_stream {
            self.commit();
        }
        Action::Continue
    }

    fn on_http_response_body(&mut self, size: usize, end_of_stream: bool) -> Action {
        let Phase::Filling(fill) = &mut self.phase else {
            return Action::Continue;
        };
        let read = || Body::Response.read(0..size).ok();
        if let Some(Err(why)) = with_cache(|cache| cache.append(fill, size, read)) {
            metrics::not_stored(why);
            self.phase = Phase::Idle;
        } else if end_of_stream {
            self.commit();
        }
        Action::Continue
    }

    fn on_http_response_trailers(&mut self, _: usize) -> Action {
        self.commit();
        Action::Continue
    }
}

impl Context for Exchange {
    fn on_done(&mut self) -> bool {
        if let Phase::Filling(_) = mem::take(&mut self.phase) {
            metrics::not_stored(NotStored::CutOff);
        }
        true
    }
}

fn serve(hit: &Hit) -> Result<()> {
    let reply = Reply {
        status: hit.status(),
        details: "redan_cache_hit",
        headers: &hit.headers(),
        body: hit.body(),
        grpc_status: None,
    };
    reply.send()
}

/// RFC 9111, 5.2.1.7.
fn refuse() -> Result<()> {
    let reply = Reply {
        status: 504,
        details: "redan_cache_only_if_cached",
        headers: &[(b"cache-status", b"redan; detail=only-if-cached")],
        body: b"",
        grpc_status: None,
    };
    reply.send()
}

fn repair(hit: &Hit) -> Result<()> {
    let framed = HeaderMap::Response.read()?;
    for repair in hit.repairs(framed.iter()) {
        HeaderMap::Response.remove(repair.name)?;
        for value in repair.values {
            HeaderMap::Response.add(repair.name, value)?;
        }
    }
    Ok(())
}

//! Envoy's side of one request: what it holds, and what it has let through.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::time::{Duration, UNIX_EPOCH};

use crate::message::Edits;
use crate::{End, Headers, Outcome, Received};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Request,
    Response,
}

/// One step of a sender. The flag marks the end of the message.
pub(crate) enum Event {
    Headers(Headers, bool),
    Data(Vec<u8>, bool),
    Trailers(Headers),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Hold {
    #[default]
    Nothing,
    /// Paused on headers, with `allow_on_headers_stop_iteration`: body callbacks go on.
    Headers,
    /// Paused on headers without it: no callback runs until the filter resumes.
    Everything,
    /// Paused on the body, which accumulates.
    Body,
}

/// One direction of a request.
#[derive(Default)]
pub(crate) struct Flow {
    /// Present from the header callback until release.
    pub headers: Option<Headers>,
    pub body: Vec<u8>,
    pub trailers: Option<Headers>,
    pub ended: bool,
    pub hold: Hold,
    /// Events that wait behind [`Hold::Everything`].
    pub backlog: VecDeque<Event>,
    pub steps: usize,
    pub received: Received,
    pub earlier_filter: Edits,
}

impl Flow {
    pub fn release(&mut self) {
        let step = self.steps.saturating_sub(1);
        self.hold = Hold::Nothing;
        if self.ended && self.steps > 1 {
            self.body.append(&mut self.earlier_filter.suffix);
        }
        if let Some(mut headers) = self.headers.take() {
            for (name, value) in &self.earlier_filter.headers.0 {
                headers.set(name, value);
            }
            self.received.headers = headers;
            self.received.headers_at = Some(step);
        }
        if !self.body.is_empty() {
            self.received.body_at.push((step, self.body.len()));
            self.received.body.extend(mem::take(&mut self.body));
        }
        if let Some(trailers) = self.trailers.take() {
            self.received.trailers = Some(trailers);
        }
        if self.ended {
            self.received.end = End::Complete;
        }
    }

    /// Nothing more flows in this direction.
    pub fn abort(&mut self) {
        if !self.received.saw_nothing() && !self.received.is_complete() {
            self.received.end = End::Reset;
        }
        self.backlog.clear();
    }
}

pub(crate) struct LocalReply {
    pub status: u32,
    pub details: String,
    pub headers: Headers,
    pub body: Vec<u8>,
    pub grpc_status: Option<u32>,
}

impl LocalReply {
    pub fn from_envoy(status: u32, details: &str) -> Self {
        Self {
            status,
            details: details.into(),
            headers: Headers::default(),
            body: details.into(),
            grpc_status: None,
        }
    }

    /// The reply as Envoy frames it for this request.
    pub fn frame(self, request: &Headers) -> (Headers, Vec<u8>) {
        let mut headers = Headers::default();
        let grpc = request.bytes("content-type").is_some_and(|kind| {
            kind == b"application/grpc" || kind.starts_with(b"application/grpc+")
        });
        let status = if grpc { 200 } else { self.status };
        headers.add(":status", status.to_string());
        headers.0.extend(self.headers.0);
        if grpc {
            let status = self.grpc_status.unwrap_or(match self.status {
                400 => 13,
                401 => 16,
                403 => 7,
                404 => 12,
                429 | 502..=504 => 14,
                _ => 2,
            });
            headers.set("content-type", "application/grpc");
            headers.set("grpc-status", status.to_string());
            headers.set("grpc-message", self.body);
            return (headers, Vec::new());
        }
        if self.body.is_empty() {
            headers.remove("content-length");
            headers.remove("content-type");
        } else {
            headers.set("content-length", self.body.len().to_string());
            if headers.bytes("content-type").is_none() {
                headers.add("content-type", "text/plain");
            }
        }
        let head = request.bytes(":method") == Some(b"HEAD");
        (headers, if head { Vec::new() } else { self.body })
    }
}

/// What a filter asked for, which Envoy does once the callback has returned.
pub(crate) enum Deferred {
    Reply(LocalReply),
    Resume(Side),
    Reset,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Proxying,
    /// A local reply or a reset has ended it: the peers' further events are dropped.
    Over,
    /// In `on_log`, where both header lists can be read again.
    Logging,
}

#[derive(Default)]
pub(crate) struct Exchange {
    pub root: u32,
    pub phase: Phase,
    pub sent_headers: Headers,
    pub properties: BTreeMap<String, Vec<u8>>,
    pub request: Flow,
    pub response: Flow,
    pub details: Option<String>,
    /// Those of the response from the router. A local reply's own take their place.
    pub code_details: Option<&'static str>,
    /// The response's headers as `on_log` sees them.
    pub logged_headers: Headers,
    pub filter_state: BTreeMap<String, String>,
    pub host_calls: Vec<&'static str>,
}

impl Exchange {
    pub fn flow(&mut self, side: Side) -> &mut Flow {
        match side {
            Side::Request => &mut self.request,
            Side::Response => &mut self.response,
        }
    }

    pub fn abort(&mut self) {
        self.phase = Phase::Over;
        self.request.abort();
        self.response.abort();
    }

    /// A header list, by its proxy-wasm number, if the filter can reach it now.
    pub fn map(&mut self, map: u32) -> Option<&mut Headers> {
        match (map, self.phase) {
            (0, Phase::Logging) => Some(&mut self.sent_headers),
            (2, Phase::Logging) => Some(&mut self.logged_headers),
            (0, _) => self.request.headers.as_mut(),
            (1, _) => self.request.trailers.as_mut(),
            (2, _) => self.response.headers.as_mut(),
            (3, _) => self.response.trailers.as_mut(),
            _ => None,
        }
    }

    /// Shows `on_log` the response's headers, with the edits that Envoy makes after all filters.
    pub fn start_logging(&mut self, now: Duration) {
        self.phase = Phase::Logging;
        if self.response.received.saw_nothing() {
            return;
        }
        let mut headers = self.response.received.headers.clone();
        for name in ["connection", "keep-alive", "transfer-encoding"] {
            headers.remove(name);
        }
        if headers.bytes("date").is_none() {
            headers.add("date", httpdate::fmt_http_date(UNIX_EPOCH + now));
        }
        headers.set("server", "envoy");
        self.logged_headers = headers;
    }

    /// One of Envoy's attributes, or what a filter has set.
    pub fn property(&self, path: &str) -> Option<Vec<u8>> {
        let sent = self.response.received.body.len() as u64;
        match path {
            "response.size" => Some(sent.to_le_bytes().into()),
            "response.code_details" => self.details.as_deref().or(self.code_details).map(Vec::from),
            _ => (self.properties.get(path).cloned())
                .or_else(|| self.filter_state.get(path).cloned().map(Vec::from)),
        }
    }

    pub fn outcome(&self) -> Outcome {
        Outcome {
            upstream: self.request.received.clone(),
            client: self.response.received.clone(),
            details: self.details.clone(),
            filter_state: self.filter_state.clone(),
            host_calls: self.host_calls.clone(),
        }
    }
}

//! Sending a filter's own response.

use std::cell::Cell;

use redan_filter_api::{HeaderMap, Level, Reply};

use crate::abi::{self, EnvoyStream, Scheduler};
use crate::stream::is_valid_field;

/// How much may go into Envoy's buffers past their watermark.
const PIECE: usize = 64 << 10;

/// One stream's reply.
#[derive(Default)]
pub struct Sender {
    has_begun: Cell<bool>,
    is_cancelled: Cell<bool>,
    /// With how much of its body has gone.
    unfinished: Cell<Option<(Box<Reply>, usize)>>,
    /// How many of the client's buffers are full.
    full_buffers: Cell<u32>,
}

impl Sender {
    pub fn has_begun(&self) -> bool {
        self.has_begun.get()
    }

    /// `is_first` says that the stream has no response yet.
    pub fn send(&self, envoy: &EnvoyStream, reply: Box<Reply>, is_first: bool) {
        if self.has_begun.replace(true) {
            return;
        }
        if !reply.headers.iter().all(is_valid_field) {
            let details = reply.details;
            abi::log(
                Level::Error,
                &format!("a header of {details} has a line break"),
            );
            return send_local(envoy, &Reply::new(500, details, &[], b""));
        }
        match reply.is_verbatim && is_first {
            true => self.send_verbatim(envoy, reply),
            false => send_local(envoy, &reply),
        }
    }

    /// Envoy adds no length here, and would send a body even for HEAD.
    fn send_verbatim(&self, envoy: &EnvoyStream, reply: Box<Reply>) {
        let (status, length) = (reply.status.to_string(), reply.body().len().to_string());
        let has_no_body = matches!(reply.status, 204 | 304);
        let lacks_length = !has_no_body && reply.headers.get("content-length").is_none();
        let ends = has_no_body
            || reply.body().is_empty()
            || envoy.header(HeaderMap::Request, ":method").as_deref() == Some(b"HEAD");
        let framing = [(":status", &status)].into_iter();
        let framing = (framing.chain(lacks_length.then_some(("content-length", &length))))
            .map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        envoy.send_headers(framing.chain(&reply.headers), ends);
        if !ends {
            self.unfinished.set(Some((reply, 0)));
            self.go_on(envoy);
        }
    }

    /// Sends until the body ends, or the client's buffers are full.
    pub fn go_on(&self, envoy: &EnvoyStream) {
        let Some((reply, mut sent)) = self.unfinished.take() else {
            return;
        };
        let body = reply.body();
        for piece in body.get(sent..).unwrap_or_default().chunks(PIECE) {
            if self.is_cancelled.get() {
                return;
            }
            if self.full_buffers.get() > 0 {
                return self.unfinished.set(Some((reply, sent)));
            }
            sent += piece.len();
            envoy.send_data(piece, sent == body.len());
        }
    }

    /// Envoy is in the middle of a write, so the rest follows from the `scheduled` hook.
    pub fn on_watermark(&self, envoy: &EnvoyStream, is_above: bool) {
        self.full_buffers.update(|full| match is_above {
            true => full + 1,
            false => full.saturating_sub(1),
        });
        if self.full_buffers.get() == 0 && self.has_begun.get() && !self.is_cancelled.get() {
            envoy.scheduler().as_ref().map(Scheduler::commit);
        }
    }

    /// The stream has ended, or another filter answers in our place.
    pub fn cancel(&self) {
        self.is_cancelled.set(true);
        self.unfinished.take();
    }
}

/// Envoy tells a gRPC client that a module's local reply is a success, unless it has a status.
fn send_local(envoy: &EnvoyStream, reply: &Reply) {
    let media_type = envoy
        .header(HeaderMap::Request, "content-type")
        .unwrap_or_default();
    let is_grpc = matches!(
        media_type.strip_prefix(b"application/grpc"),
        Some([] | [b'+' | b';', ..])
    );
    let code = is_grpc.then(|| {
        reply
            .grpc_status
            .unwrap_or(grpc_status(reply.status))
            .to_string()
    });
    let mut headers = reply.headers.to_vec();
    headers.extend(
        code.iter()
            .map(|code| (&b"grpc-status"[..], code.as_bytes())),
    );
    envoy.send_local_reply(reply.status, &headers, reply.body(), reply.details);
}

/// gRPC's own mapping, from its `http-grpc-status-mapping.md`.
fn grpc_status(status: u16) -> u8 {
    match status {
        400 => 13,
        401 => 16,
        403 => 7,
        404 => 12,
        429 | 502..=504 => 14,
        _ => 2,
    }
}

//! The request's side of an exchange.

use std::ops::Range;

use super::state::State;
use super::{Decision, Exchange};
use crate::body::grpc::Frames;
use crate::body::upload::Upload;
use crate::body::{self, Extent, Fault, Format};
use crate::inspection::BodyKind;
use crate::request::{self, Request};
use crate::turns;

impl Exchange {
    /// `can_hold` says whether the host can keep the headers back while it shows their body.
    pub fn request_headers(&mut self, end_of_stream: bool, can_hold: bool) -> Decision {
        self.inspection
            .head(!end_of_stream && self.request().method() != b"CONNECT");
        if end_of_stream {
            self.state = State::Done;
            self.inspection
                .with_rules(|rules, _| rules.note_empty_body());
            self.inspection.end_request();
            return self.conclude(Decision::Release);
        }
        let length = self.declared_length();
        self.check_size(length.unwrap_or(0));
        // The client of a tunnel or a gRPC stream may wait for the server to speak first. Its
        // headers go ahead, but whatever it sends as a body is still inspected.
        self.wants_tunnel = length.unwrap_or(0) == 0 && wants_tunnel(self.request());
        let may_wait = self.wants_tunnel || (length.is_none() && self.is_grpc());
        if may_wait {
            self.inspection.with_rules(|rules, _| rules.expect_stream());
        }
        if may_wait || !self.inspection.rules_want_body() {
            self.inspection.end_request();
        }
        if !self.inspection.wants_body() {
            self.state = State::Passing;
        } else if length > Some(0) {
            self.begin_body();
        }
        if can_hold && !may_wait && !matches!(self.state, State::Passing) {
            return self.conclude(Decision::Hold);
        }
        // An upstream may act on the headers at once, and the client need never send the body, so
        // they cannot wait for phase 2.
        self.is_rehearsed = true;
        self.inspection.rehearse();
        self.conclude(Decision::Release)
    }

    /// Judges trailer fields as it would headers. Call it before the end of the body.
    pub fn request_trailers(&mut self, trailers: &[(&[u8], &[u8])]) {
        self.inspection.trailers(trailers);
    }

    /// `held` counts the bytes that the host has, and `read` copies some of them. Trailers are an
    /// end of stream too.
    pub fn request_body(
        &mut self,
        held: usize,
        end_of_stream: bool,
        read: impl Fn(Range<usize>) -> Vec<u8>,
    ) -> Decision {
        turns::finish(self.request_body_in_turns(held, end_of_stream, read))
    }

    pub fn is_compressed(&self) -> bool {
        matches!(&self.state, State::Holding(kind) | State::Messages(kind, _) if !kind.codings.is_empty())
            || matches!(self.state, State::Waiting)
                && self.request().header("content-encoding").is_some()
    }

    /// Whether a body is to come that is inspected, and is no stream.
    pub fn awaits_whole_body(&self) -> bool {
        matches!(self.state, State::Waiting | State::Holding(_))
            && !self.wants_tunnel
            && !self.is_grpc()
    }

    /// Whether its chunks may pass as they come, and be followed by trailers.
    pub fn is_open_ended_file(&self) -> bool {
        let format = match &self.state {
            State::Holding(kind) => &kind.format,
            State::Uploading(format, _) => format,
            State::Waiting if !self.is_grpc() => &self.inspection.declared_format().0,
            _ => return false,
        };
        format.may_be_file() && self.declared_length().is_none()
    }

    /// Whether a later chunk may be held, although this one is released.
    pub fn may_hold_again(&self) -> bool {
        match &self.state {
            State::Holding(kind) => {
                matches!(kind.format, Format::Multipart { .. }) || kind.format.may_be_file()
            }
            State::Waiting => !self.is_grpc(),
            State::Uploading(..) => true,
            State::Messages(..) | State::Passing | State::Done => false,
        }
    }

    /// The same as work for [`turns::advance`]. One that has been pending never ends in [`Decision::Hold`],
    /// unless a gRPC stream turns out to be none.
    pub async fn request_body_in_turns(
        &mut self,
        held: usize,
        end_of_stream: bool,
        read: impl Fn(Range<usize>) -> Vec<u8>,
    ) -> Decision {
        if matches!(self.state, State::Waiting) && held > 0 {
            self.begin_body();
        }
        if matches!(
            self.state,
            State::Holding(_) | State::Uploading(..) | State::Passing
        ) {
            self.check_size(self.released + held as u64);
        }
        self.rehearse_before_heavy_body(held);
        if !end_of_stream {
            self.check_rate(self.released + held as u64);
        }
        if self.inspection.refusal().is_none() {
            self.state = match std::mem::replace(&mut self.state, State::Done) {
                State::Holding(kind) => self.hold(kind, held, end_of_stream, &read).await,
                State::Messages(kind, frames) => {
                    let end = end_of_stream.then_some(Extent::Whole);
                    let bytes = self.read_exactly(&read, 0..held).unwrap_or_default();
                    match Box::pin(self.messages(kind, frames, &bytes, end)).await {
                        Some(state) => state,
                        None => self.hold(BodyKind::TEXT, held, end_of_stream, &read).await,
                    }
                }
                State::Uploading(format, upload) => {
                    Box::pin(self.upload(format, upload, held, end_of_stream, &read)).await
                }
                State::Waiting if end_of_stream => State::Done,
                other => other,
            };
        }
        let (kept, waits) = match &self.state {
            State::Waiting => (0, true),
            State::Holding(_) => (held, true),
            State::Uploading(_, upload) if upload.is_waiting => (upload.fields_len() + held, true),
            State::Uploading(_, upload) => (upload.fields_len(), false),
            State::Messages(_, frames) => (frames.held(), false),
            State::Passing | State::Done => (0, false),
        };
        self.share.set(kept);
        if waits {
            return self.conclude(Decision::Hold);
        }
        self.released += held as u64;
        if end_of_stream && self.released == 0 {
            self.inspection
                .with_rules(|rules, _| rules.note_empty_body());
        }
        if !matches!(self.state, State::Uploading(..)) {
            self.inspection.end_request();
        }
        self.conclude(Decision::Release)
    }

    /// What the host does not give cannot pass as inspected.
    pub(super) fn read_exactly(
        &mut self,
        read: &dyn Fn(Range<usize>) -> Vec<u8>,
        range: Range<usize>,
    ) -> Option<Vec<u8>> {
        let (len, bytes) = (range.len(), read(range));
        if bytes.len() < len {
            (self.inspection).fault(Fault::Malformed("the host did not give the body"));
            return None;
        }
        Some(bytes)
    }

    pub(super) fn declared_length(&self) -> Option<u64> {
        str::from_utf8(self.request().header("content-length")?)
            .ok()?
            .parse()
            .ok()
    }

    fn is_grpc(&self) -> bool {
        let content_type = self.request().header("content-type").unwrap_or_default();
        content_type.starts_with(b"application/grpc")
            && !self.inspection.host.protocol().starts_with(b"HTTP/1")
    }

    fn begin_body(&mut self) {
        let kind = self.inspection.body_kind();
        // With a length, the request is no stream, and is held whole like any other.
        let is_stream =
            kind.format == Format::Grpc && self.request().header("content-length").is_none();
        self.state = match is_stream {
            true => State::Messages(kind, Frames::default()),
            false => State::Holding(kind),
        };
    }

    async fn hold(
        &mut self,
        kind: BodyKind,
        held: usize,
        end_of_stream: bool,
        read: &dyn Fn(Range<usize>) -> Vec<u8>,
    ) -> State {
        let profile = self.chosen().profile();
        let limit = self.inspection.inspect_limit;
        let is_file = || {
            kind.format.may_be_file()
                && held >= body::SNIFF_LEN
                && (kind.format == Format::File || body::looks_binary(&read(0..body::SNIFF_LEN)))
        };
        // Nothing is looked for in the middle of an image, so it need not wait.
        let is_opaque = kind.format != Format::Unknown
            && profile.deny_patterns.is_empty()
            && !self.inspection.rules_want_body();
        let is_too_long = held > limit && !profile.passes_rest;
        let has_parts = matches!(kind.format, Format::Multipart { .. });
        if kind.codings.is_empty()
            && ((has_parts && (is_too_long || self.streams_files(held)))
                || ((is_too_long || is_opaque || self.streams_files(held)) && is_file()))
        {
            let upload = Upload::new(&kind.format);
            return Box::pin(self.judge_upload(kind.format, upload, held, end_of_stream, read))
                .await;
        }
        let (len, extent) = match () {
            () if held > limit => {
                self.inspection.past_limit();
                (limit, Extent::Prefix)
            }
            () if end_of_stream => (held, Extent::Whole),
            () if self.is_overloaded(held) => (held, Extent::Prefix),
            () => return State::Holding(kind),
        };
        self.admit(len, &kind.codings);
        if self.inspection.refusal().is_some() || len == 0 && extent == Extent::Whole {
            return State::Passing;
        }
        match self.read_exactly(read, 0..len) {
            None => {}
            Some(bytes) if matches!(kind.format, Format::Grpc | Format::GrpcText) => {
                Box::pin(self.held_messages(kind, bytes, extent)).await;
            }
            Some(bytes) => {
                (self
                    .inspection
                    .body(bytes, &kind.format, &kind.codings, extent))
                .await;
            }
        }
        if extent == Extent::Prefix {
            self.inspection.truncated();
        }
        State::Passing
    }
}

/// Envoy's own test for an upgrade. It shows HTTP/2's extended CONNECT in this form too.
fn wants_tunnel(request: &Request) -> bool {
    let is_upgrade = request.header("upgrade").is_some()
        && request
            .headers("connection")
            .any(|value| request::lists(value, "upgrade"));
    request.method() == b"CONNECT" || is_upgrade
}

//! Bodies that are a series of gRPC messages, each of which gets its own verdict.

use super::Exchange;
use super::state::State;
use crate::body::grpc::{self, Frames};
use crate::body::{Extent, Fault, Format};
use crate::inspection::BodyKind;
use crate::turns;

/// Messages that one chunk may complete. Each costs a run of the rules.
const MAX_MESSAGES: usize = 50_000;

impl Exchange {
    pub(super) async fn held_messages(
        &mut self,
        mut kind: BodyKind,
        mut bytes: Vec<u8>,
        extent: Extent,
    ) {
        if std::mem::replace(&mut kind.format, Format::Grpc) == Format::GrpcText {
            let frames = grpc::from_text(&bytes).map_err(|fault| self.inspection.fault(fault));
            bytes = frames.unwrap_or(bytes);
        }
        if (self
            .messages(kind, Frames::default(), &bytes, Some(extent))
            .await)
            .is_none()
        {
            self.inspection
                .body(bytes, &Format::Text, &[], extent)
                .await;
        }
    }

    /// Inspects the messages that `chunk` completes. `None` if it is no gRPC after all.
    pub(super) async fn messages(
        &mut self,
        kind: BodyKind,
        mut frames: Frames,
        mut chunk: &[u8],
        end: Option<Extent>,
    ) -> Option<State> {
        let limit = self.inspection.inspect_limit;
        let inflated_before = self.inspection.expansion.1;
        self.inspection.with_rules(|rules, _| rules.expect_stream());
        for count in 0.. {
            if count > MAX_MESSAGES {
                self.inspection.fault(Fault::TooManyFields);
            }
            if self.inspection.refusal().is_some() {
                break;
            }
            let next = frames.next(&mut chunk, limit);
            let Some(message) = next.map_err(|fault| self.inspection.fault(fault)).ok()? else {
                break;
            };
            self.check_message_size(message.len);
            if message.compressed && kind.codings.is_empty() {
                self.inspection.fault(Fault::UnknownEncoding);
            }
            let codings = if message.compressed {
                kind.codings.as_slice()
            } else {
                &[]
            };
            self.admit(message.bytes.len(), codings);
            turns::after(turns::QUANTUM / 16).await;
            self.inspection
                .body(message.bytes, &kind.format, codings, message.extent)
                .await;
            // One chunk brings no more work than one body may ask for.
            self.check_size(self.inspection.expansion.1 - inflated_before);
        }
        self.check_message_size(frames.announced().unwrap_or(0));
        let end = end.or_else(|| self.is_overloaded(frames.held()).then_some(Extent::Prefix));
        let Some(extent) = end.filter(|_| frames.held() > 0) else {
            return Some(State::Messages(kind, frames));
        };
        if extent == Extent::Whole {
            self.inspection.fault(Fault::Cut);
        }
        self.inspection
            .body(frames.into_unread(), &Format::Text, &[], extent)
            .await;
        Some(State::Passing)
    }
}

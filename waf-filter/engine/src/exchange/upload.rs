//! Bodies that go on before their end, because they are mostly files.
//!
//! The middle of a file passes as it comes. Anything else waits, and is then judged together with
//! all the fields before it. So does the body's last chunk, which makes the request complete.

use std::mem;
use std::ops::Range;

use super::Exchange;
use super::state::State;
use crate::body::upload::Upload;
use crate::body::{Extent, FILE_END_LEN, Format};

const LEAST_WINDOW: usize = 1 << 20;
const MAX_HELD_WHOLE: u64 = 10 << 20;

type Read<'a> = &'a dyn Fn(Range<usize>) -> Vec<u8>;

impl Exchange {
    pub(super) async fn upload(
        &mut self,
        format: Format,
        mut upload: Upload,
        held: usize,
        end_of_stream: bool,
        read: Read<'_>,
    ) -> State {
        let profile = self.chosen().profile();
        if profile.passes_rest && self.released > self.inspection.inspect_limit as u64 {
            return State::Passing;
        }
        if self.ends_with(held, end_of_stream) {
            return self.judge_upload(format, upload, held, true, read).await;
        }
        if upload.is_in_file() {
            let chunk = read(0..held);
            if chunk.len() == held && upload.pass(&chunk, &profile.deny_patterns) {
                return State::Uploading(format, upload);
            }
        }
        if held > self.window(&upload) {
            return self.judge_upload(format, upload, held, false, read).await;
        }
        if self.is_overloaded(upload.fields_len() + held) {
            upload.kept.extend(read(0..held));
            return self.end_upload(&format, upload, Extent::Prefix).await;
        }
        upload.is_waiting = true;
        State::Uploading(format, upload)
    }

    /// Gives all that the host holds its verdict.
    pub(super) async fn judge_upload(
        &mut self,
        format: Format,
        mut upload: Upload,
        held: usize,
        end_of_stream: bool,
        read: Read<'_>,
    ) -> State {
        let profile = self.chosen().profile();
        let (limit, max_fields) = (self.inspection.inspect_limit, profile.max_fields as usize);
        let mut start = 0;
        loop {
            let end = held.min(start + self.window(&upload));
            let Some(bytes) = self.read_exactly(read, start..end) else {
                return State::Passing;
            };
            match upload.kept.is_empty() {
                true => upload.kept = bytes,
                false => upload.kept.extend(bytes),
            }
            if end == held && self.ends_with(held, end_of_stream) {
                return self.end_upload(&format, upload, Extent::Whole).await;
            }
            self.inspection.request.omitted.clone_from(&upload.omitted);
            upload.kept = (self.inspection)
                .body_so_far(mem::take(&mut upload.kept), &format)
                .await;
            if self.inspection.refusal().is_some() {
                return State::Passing;
            }
            upload.abridge(max_fields).await;
            let fields_len = upload.fields_len();
            if fields_len > 0 && fields_len >= limit {
                self.inspection.past_limit();
                return self.end_upload(&format, upload, Extent::Prefix).await;
            }
            if fields_len > 0 && self.is_overloaded(fields_len) {
                return self.end_upload(&format, upload, Extent::Prefix).await;
            }
            if end == held {
                upload.is_waiting = false;
                return State::Uploading(format, upload);
            }
            start = end;
        }
    }

    async fn end_upload(&mut self, format: &Format, upload: Upload, extent: Extent) -> State {
        self.inspection.request.omitted = upload.omitted;
        self.inspection.body(upload.kept, format, &[], extent).await;
        State::Passing
    }

    /// How much may come between two verdicts. Each reads the earlier fields again, so this grows with
    /// them, which keeps the work linear.
    fn window(&self, upload: &Upload) -> usize {
        let limit = self.inspection.inspect_limit;
        (upload.kept.len().max(LEAST_WINDOW).min(limit / 4)).max(FILE_END_LEN)
    }

    /// Whether a multipart or binary body is to go on before its end. One that the default limit allows waits
    /// whole, so that the upstream sees nothing of it before the verdict.
    pub(super) fn streams_files(&self, held: usize) -> bool {
        let profile = self.chosen().profile();
        let most = match self.declared_length() {
            Some(length) => length,
            // No chunk could carry what waits at the end.
            None if self.request().header("trailer").is_some() => 0,
            None => self.inspection.max_body,
        };
        !profile.passes_rest && held > LEAST_WINDOW && most > MAX_HELD_WHOLE
    }

    /// An upstream that knows the length has the whole request before the end of the stream.
    fn ends_with(&self, held: usize, end_of_stream: bool) -> bool {
        end_of_stream || self.declared_length() == Some(self.released + held as u64)
    }
}

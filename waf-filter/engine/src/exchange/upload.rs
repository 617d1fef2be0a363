//! Bodies that go on before their end, because they are mostly files.
//!
//! The middle of a file passes as it comes. Anything else waits, and is then judged together with
//! all the fields before it. So does the body's last chunk, which makes the request complete.

use std::mem;
use std::ops::Range;

use super::Exchange;
use super::request::State;
use crate::body::upload::Upload;
use crate::body::{Extent, FILE_END_LEN, Fault, Format};

type Read<'a> = &'a dyn Fn(Range<usize>) -> Vec<u8>;

impl Exchange {
    pub(super) fn upload(
        &mut self,
        format: Format,
        mut upload: Upload,
        held: usize,
        end_of_stream: bool,
        read: Read<'_>,
    ) -> State {
        let profile = self.chosen().profile();
        if profile.passes_rest && self.released > profile.inspect_limit.into() {
            return State::Passing;
        }
        if self.ends_with(held, end_of_stream) {
            return self.judge_upload(format, upload, held, true, read);
        }
        if upload.is_in_file() {
            let chunk = read(0..held);
            if chunk.len() == held && upload.pass(&chunk, &profile.deny_patterns) {
                return State::Uploading(format, upload);
            }
        }
        if held > self.window(&upload) {
            return self.judge_upload(format, upload, held, false, read);
        }
        if self.is_overloaded(upload.fields_len() + held) {
            upload.kept.extend(read(0..held));
            return self.end_upload(&format, upload, Extent::Prefix);
        }
        upload.is_waiting = true;
        State::Uploading(format, upload)
    }

    /// Gives all that the host holds its verdict.
    pub(super) fn judge_upload(
        &mut self,
        format: Format,
        mut upload: Upload,
        held: usize,
        end_of_stream: bool,
        read: Read<'_>,
    ) -> State {
        let profile = self.chosen().profile();
        let (limit, max_fields) = (profile.inspect_limit as usize, profile.max_fields as usize);
        let mut start = 0;
        loop {
            let end = held.min(start + self.window(&upload));
            let bytes = read(start..end);
            if bytes.len() < end - start {
                (self.inspection).fault(Fault::Malformed("the host did not give the body"));
                return State::Passing;
            }
            match upload.kept.is_empty() {
                true => upload.kept = bytes,
                false => upload.kept.extend(bytes),
            }
            if end == held && self.ends_with(held, end_of_stream) {
                return self.end_upload(&format, upload, Extent::Whole);
            }
            self.inspection.request.omitted.clone_from(&upload.omitted);
            upload.kept = (self.inspection).body_so_far(mem::take(&mut upload.kept), &format);
            if self.inspection.refusal().is_some() {
                return State::Passing;
            }
            upload.abridge(max_fields);
            let fields_len = upload.fields_len();
            if fields_len > 0 && fields_len >= limit {
                self.inspection.past_limit();
                return self.end_upload(&format, upload, Extent::Prefix);
            }
            if fields_len > 0 && self.is_overloaded(fields_len) {
                return self.end_upload(&format, upload, Extent::Prefix);
            }
            if end == held {
                upload.is_waiting = false;
                return State::Uploading(format, upload);
            }
            start = end;
        }
    }

    fn end_upload(&mut self, format: &Format, upload: Upload, extent: Extent) -> State {
        self.inspection.request.omitted = upload.omitted;
        self.inspection.body(upload.kept, format, &[], extent);
        State::Passing
    }

    /// How much may come between two verdicts. Each reads the earlier fields again, so the least
    /// keeps the work linear.
    fn window(&self, upload: &Upload) -> usize {
        let limit = self.chosen().profile().inspect_limit as usize;
        let least = (limit / 4).max(FILE_END_LEN);
        limit.saturating_sub(upload.kept.len()).max(least)
    }

    /// An upstream that knows the length has the whole request before the end of the stream.
    fn ends_with(&self, held: usize, end_of_stream: bool) -> bool {
        end_of_stream || self.declared_length() == Some(self.released + held as u64)
    }
}

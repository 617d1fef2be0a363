//! What is kept of a body whose files go on to the upstream before its end: every field, so that
//! the rules can judge them together, and the two ends of the file that is still arriving.

use std::ops::Range;

use memchr::memmem;

use super::{FILE_END_LEN, Format, Oddities, first_visible, looks_like_json, multipart};
use crate::matching::Literals;
use crate::request::{Fields, Place};

#[derive(Debug)]
pub(crate) struct Upload {
    /// The body so far, without what was cut out of its files.
    pub kept: Vec<u8>,
    /// How much was cut out of each file, in their order.
    pub omitted: Vec<u64>,
    /// Whether the host holds more, which has no verdict yet.
    pub is_waiting: bool,
    /// Where the last file begins, as long as more of it can pass without a verdict.
    open_file: Option<usize>,
    /// What ends a file. A binary body is one file, and has none.
    delimiter: Option<Vec<u8>>,
}

impl Upload {
    pub fn new(format: &Format) -> Self {
        Self {
            kept: Vec::new(),
            omitted: Vec::new(),
            is_waiting: false,
            open_file: None,
            delimiter: match format {
                Format::Multipart { boundary, .. } => Some([b"\n--", boundary.as_slice()].concat()),
                _ => None,
            },
        }
    }

    pub fn is_in_file(&self) -> bool {
        self.open_file.is_some()
    }

    /// The kept bytes, without the ends of the open file.
    pub fn fields_len(&self) -> usize {
        self.open_file.unwrap_or(self.kept.len())
    }

    /// Takes `chunk` if it is only more of the open file. Otherwise, it needs a verdict.
    pub fn pass(&mut self, chunk: &[u8], denied: &Literals) -> bool {
        let Some(start) = self.open_file.take() else {
            return false;
        };
        let sought = denied.list().iter().chain(&self.delimiter);
        let overlap = sought.map(Vec::len).max().unwrap_or(0);
        let before = self.kept.len();
        self.kept.extend_from_slice(chunk);
        let from = before.saturating_sub(overlap).max(start);
        let new = self.kept.get(from..).unwrap_or_default();
        let ends_file = |delimiter: &Vec<u8>| memmem::find(new, delimiter).is_some();
        if self.delimiter.iter().any(ends_file) || denied.find(new).is_some() {
            self.kept.truncate(before);
            return false;
        }
        self.open_file = Some(start);
        // Cutting moves the file's end, which tiny chunks must not cause each time.
        if self.kept.len() - start > 3 * FILE_END_LEN {
            self.cut_open_file(start);
        }
        true
    }

    /// Once all that is kept has its verdict, drops the content of its files.
    pub async fn abridge(&mut self, max_fields: usize) {
        let files = self.files(max_fields).await;
        self.omitted.resize(files.len(), 0);
        self.open_file = None;
        let (mut kept, mut copied) = (Vec::new(), 0);
        for (file, omitted) in files.iter().zip(&mut self.omitted) {
            let Some(file) = file else { continue };
            kept.extend_from_slice(self.kept.get(copied..file.start).unwrap_or_default());
            copied = file.start;
            if file.end == self.kept.len() {
                self.open_file = Some(kept.len());
            } else {
                *omitted += file.len() as u64;
                copied = file.end;
            }
        }
        kept.extend_from_slice(self.kept.get(copied..).unwrap_or_default());
        self.kept = kept;
        if let Some(start) = self.open_file {
            self.cut_open_file(start);
        }
    }

    /// Where each file's content is, or `None` for one that is read as a value too.
    async fn files(&self, max_fields: usize) -> Vec<Option<Range<usize>>> {
        let Some(boundary) = self.delimiter.as_ref().and_then(|text| text.get(3..)) else {
            return vec![Some(0..self.kept.len())];
        };
        let mut fields = Fields::default();
        fields.limit = max_fields;
        // The verdict has dealt with faults.
        let _ = multipart::parse(
            &self.kept,
            (boundary, true),
            &mut fields,
            &mut Oddities::default(),
        )
        .await;
        let (mut files, mut is_blob) = (Vec::new(), false);
        for field in fields.list() {
            let value = fields.resolve(field.value, &self.kept);
            match field.place {
                Place::FileName => is_blob |= value == multipart::BLOB,
                Place::FileContent => {
                    let may_be_json = looks_like_json(value) || first_visible(value).is_none();
                    let is_value = std::mem::take(&mut is_blob) && may_be_json;
                    files.push((!is_value).then(|| field.value.range()));
                }
                _ => {}
            }
        }
        files
    }

    fn cut_open_file(&mut self, start: usize) {
        // The last bytes may turn out to be a line end and the beginning of the delimiter.
        let tail = FILE_END_LEN + self.delimiter.as_ref().map_or(0, Vec::len);
        let middle = start + FILE_END_LEN + 1..self.kept.len().saturating_sub(tail);
        if let Some(omitted) = self.omitted.last_mut().filter(|_| !middle.is_empty()) {
            *omitted += middle.len() as u64;
            // No boundary has this byte, so the two ends cannot join into one.
            if let Some(seam) = self.kept.get_mut(middle.start - 1) {
                *seam = 0;
            }
            self.kept.drain(middle);
            self.kept.shrink_to(self.kept.len() + 2 * FILE_END_LEN);
        }
    }
}

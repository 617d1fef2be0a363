//! The request's fields under the names that ModSecurity 3 gives them.

use std::ops::Range;

use crate::body::{self, Fault, Oddities};
use crate::plan::Plan;
use crate::request::{self, Field, Name, Place, Request, Span, percent};
use crate::seclang::{Processor, Source};
use crate::turns;

/// The paths of JSON values may be this many times longer than their body, and 2 MiB more.
const PATH_GROWTH: usize = 12;
const MAX_PATH_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub name: Span,
    pub value: Span,
    /// The index of the field that it came from, if any.
    pub field: u32,
}

/// How the reading of a body went.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BodyReport {
    pub fault: Option<Fault>,
    pub oddities: Oddities,
    pub is_truncated: bool,
    /// Whether the text fields are the strings of a binary message.
    pub has_strings: bool,
}

/// Entries, with those of one source side by side.
#[derive(Debug, Default)]
pub(super) struct Tables {
    pub entries: Vec<Entry>,
    ranges: [Range<u32>; Source::ALL.len()],
    pub report: BodyReport,
    pub file_bytes: u64,
}

pub(super) const NO_FIELD: u32 = u32::MAX;

impl Tables {
    #[inline]
    pub fn range(&self, source: Source) -> Range<usize> {
        self.ranges
            .get(source as usize)
            .map_or(0..0, |r| r.start as usize..r.end as usize)
    }

    pub fn of(&self, source: Source) -> &[Entry] {
        self.entries.get(self.range(source)).unwrap_or_default()
    }

    /// The sources that have entries, with their indexes.
    pub fn sources(&self) -> impl Iterator<Item = (Source, Range<usize>)> {
        let all = Source::ALL
            .into_iter()
            .map(|source| (source, self.range(source)));
        all.filter(|(_, range)| !range.is_empty())
    }

    fn add(&mut self, source: Source, name: Span, value: Span, field: u32) {
        let index = self.entries.len() as u32;
        self.entries.push(Entry { name, value, field });
        if let Some(range) = self.ranges.get_mut(source as usize) {
            *range = if range.end == 0 { index } else { range.start }..index + 1;
        }
    }

    pub fn add_single(&mut self, source: Source, value: Span) {
        self.add(source, Span::default(), value, NO_FIELD);
    }

    fn add_all(&mut self, source: Source, request: &Request, first: usize, place: Place) {
        for (index, field) in fields_at(request, first, place) {
            self.add(source, field.name.span(), field.value, index);
        }
    }

    pub fn add_head(
        &mut self,
        request: &mut Request,
        plan: &Plan,
        protocol: &[u8],
        has_body: bool,
    ) {
        self.entries.reserve(request.head_fields + 12);
        self.add_all(Source::Query, request, 0, Place::Query);
        self.add_all(Source::Headers, request, 0, Place::Header);
        // Envoy removes this header, and rules would take a chunked request for a broken one.
        let framing = ["content-length", "transfer-encoding", "upgrade"];
        if has_body
            && protocol == b"HTTP/1.1"
            && framing.iter().all(|name| request.header(name).is_none())
        {
            self.add_copy(Source::Headers, request, b"transfer-encoding", b"chunked");
        }
        self.add_cookies(request);

        let (target, raw_target) = (request.target, request.target().to_vec());
        let (_, query) = request::split_once(&raw_target, b'?');
        let merged = (plan.merge_slashes).then(|| request::with_merged_slashes(&raw_target));
        let merged = merged.flatten();
        let decoded = |request: &mut Request, text: &[u8]| {
            (request.fields).keep_with(|out| percent::decode_path(text, out))
        };
        let sent = fields_at(request, 0, Place::Path).next();
        if let Some((index, sent)) = sent.map(|(index, field)| (index, field.value)) {
            let path = (merged.as_ref()).map_or(sent, |own| {
                decoded(request, request::split_once(own, b'?').0)
            });
            let text = request.bytes(path);
            let base = text.rsplit(|byte| b"/\\".contains(byte)).next();
            let base = path.part(text, base.unwrap_or(text));
            self.add(Source::Path, Span::default(), path, index);
            self.add(Source::BaseName, Span::default(), base, index);
        }
        let uri = decoded(request, merged.as_ref().unwrap_or(&raw_target));
        // CONNECT has a host in place of a path.
        let host = request.header("host").filter(|_| raw_target.is_empty());
        let line = [request.method(), host.unwrap_or(&raw_target), protocol].join(&b' ');
        self.add_single(Source::Uri, uri);
        self.add_single(Source::RawUri, target);
        self.add_single(Source::Line, request.fields.keep(&line));
        self.add_single(Source::QueryString, target.part(&raw_target, query));
    }

    /// Here a piece without a value is a cookie of its own.
    fn add_cookies(&mut self, request: &Request) {
        let lines =
            fields_at(request, 0, Place::Header).filter(|(_, f)| request.name(f) == b"cookie");
        for (_, header) in lines {
            let line = request.value(header);
            for (name, value) in request::pairs(line, b';') {
                let [name, value] =
                    [name.trim_ascii_start(), value].map(|p| header.value.part(line, p));
                self.add(Source::Cookies, name, value, NO_FIELD);
            }
        }
    }

    pub async fn add_body(
        &mut self,
        request: &mut Request,
        processor: Option<Processor>,
        report: BodyReport,
    ) -> Result<(), Fault> {
        let first = request.head_fields;
        self.report = report;
        if request.is_file {
            self.file_bytes = request.body.len() as u64 + request.omitted.iter().sum::<u64>();
            return Ok(());
        }
        match processor {
            Some(Processor::Form) => {
                self.add_all(Source::BodyArguments, request, first, Place::Form)
            }
            Some(Processor::Multipart) => self.add_parts(request),
            Some(Processor::Json) => self.add_json(request).await?,
            Some(Processor::Xml) => self.add_xml(request),
            None if report.has_strings => {
                // What is no message is one text for the signatures, but no argument.
                let is_whole = |field: &Field| request.value(field).len() == request.body.len();
                for (index, field) in fields_at(request, first, Place::Text) {
                    if !is_whole(field) || !body::looks_binary(&request.body) {
                        self.add(Source::BodyArguments, field.name.span(), field.value, index);
                    }
                }
            }
            None => {}
        }
        if !request.body.is_empty() {
            self.add_single(Source::Body, Span::in_body(&request.body, &request.body));
        }
        Ok(())
    }

    fn add_parts(&mut self, request: &mut Request) {
        let first = request.head_fields;
        self.add_all(Source::BodyArguments, request, first, Place::Form);
        self.add_all(Source::Files, request, first, Place::FileName);
        self.add_all(Source::PartHeaders, request, first, Place::PartHeader);
        self.add_all(Source::FileContents, request, first, Place::FileContent);
        self.add_all(Source::PartNames, request, first, Place::Form);
        self.add_all(Source::PartNames, request, first, Place::FileContent);
        let files = fields_at(request, first, Place::FileContent);
        let sizes: Vec<_> = files
            .map(|(at, f)| (at, f.name.span(), request.value(f).len()))
            .collect();
        for (position, (index, name, kept)) in sizes.into_iter().enumerate() {
            let size = kept as u64 + request.omitted.get(position).unwrap_or(&0);
            self.file_bytes += size;
            let size = request.fields.keep(size.to_string().as_bytes());
            self.add(Source::FileSizes, name, size, index);
        }
    }

    /// Names each value as `json.items.array_0.title`.
    async fn add_json(&mut self, request: &mut Request) -> Result<(), Fault> {
        let mut room = (request
            .body
            .len()
            .saturating_mul(PATH_GROWTH)
            .saturating_add(2 << 20))
        .min(MAX_PATH_BYTES);
        self.entries
            .reserve(request.fields().len() - request.head_fields + 1);
        let mut path = b"json".to_vec();
        // The branches around the current field, each with the length of its path.
        let mut open: Vec<(u32, usize)> = Vec::new();
        for index in request.head_fields..request.fields().len() {
            if index % 512 == 511 {
                turns::after(turns::QUANTUM).await;
            }
            let Some(&field) = request
                .fields()
                .get(index)
                .filter(|f| !matches!(f.place, Place::Text | Place::FileContent))
            else {
                continue;
            };
            while open.pop_if(|(branch, _)| *branch != field.parent).is_some() {}
            path.truncate(open.last().map_or(b"json".len(), |&(_, len)| len));
            match field.name {
                Name::Index(position) => {
                    path.extend_from_slice(b".array_");
                    path.extend_from_slice(itoa::Buffer::new().format(position).as_bytes());
                }
                Name::Text(_) if open.is_empty() => {}
                Name::Text(_) => {
                    path.push(b'.');
                    path.extend_from_slice(request.name(&field));
                }
            }
            if field.place == Place::JsonBranch {
                open.push((index as u32, path.len()));
                // A key with nothing below it is still a name that the application gets.
                let next = request.fields().get(index + 1);
                if open.len() == 1 || next.is_some_and(|next| next.parent == index as u32) {
                    continue;
                }
            }
            room = room.checked_sub(path.len()).ok_or(Fault::TooManyFields)?;
            let is_null = field.place == Place::JsonLiteral && request.value(&field) == b"null";
            let value = if is_null {
                Span::default()
            } else {
                field.value
            };
            self.add(
                Source::BodyArguments,
                request.fields.keep(&path),
                value,
                index as u32,
            );
        }
        Ok(())
    }

    /// `XML:/*` is the text of the whole document in one piece.
    fn add_xml(&mut self, request: &mut Request) {
        let first = request.head_fields;
        // Namespace declarations are no attributes.
        for (index, field) in fields_at(request, first, Place::XmlAttribute) {
            if request::split_once(request.name(field), b':').0 != b"xmlns" {
                self.add(Source::XmlAttributes, field.name.span(), field.value, index);
            }
        }
        let pieces =
            fields_at(request, first, Place::XmlText).map(|(_, field)| request.value(field));
        let text = pieces.collect::<Vec<_>>().concat();
        self.add_single(Source::XmlText, request.fields.keep(&text));
    }

    pub fn drop_body(&mut self) {
        let head = self
            .sources()
            .filter(|(source, _)| source.first_phase() == 1);
        self.entries
            .truncate(head.map(|(_, range)| range.end).max().unwrap_or(0));
        self.entries.shrink_to(1024);
        self.ranges
            .iter_mut()
            .skip(Source::BodyArguments as usize)
            .for_each(|range| *range = 0..0);
    }

    pub fn add_copy(&mut self, source: Source, request: &mut Request, name: &[u8], value: &[u8]) {
        let [name, value] = [name, value].map(|bytes| request.fields.keep(bytes));
        self.add(source, name, value, NO_FIELD);
    }
}

fn fields_at(request: &Request, first: usize, place: Place) -> impl Iterator<Item = (u32, &Field)> {
    (0..)
        .zip(request.fields())
        .skip(first)
        .filter(move |(_, field)| field.place == place)
}

//! How a body is read, and what then runs on it.

use super::Inspection;
use crate::body::coding::{self, Coding};
use crate::body::media_type::{self, MediaType};
use crate::body::{self, Extent, Fault, Format, Limits, Oddities};
use crate::evaluator::BodyReport;
use crate::finding::Gate;
use crate::request::{Place, split_once};
use crate::seclang::Processor;
use crate::wildcard::glob;

/// A compressed body may inflate to this size whatever its ratio.
const FREE_EXPANSION: u64 = 2 << 20;

/// How a request's headers say that its body is to be read.
#[derive(Debug)]
pub(crate) struct BodyKind {
    pub format: Format,
    pub codings: Vec<Coding>,
}

impl BodyKind {
    pub const TEXT: Self = Self {
        format: Format::Text,
        codings: Vec::new(),
    };
}

impl Format {
    pub(super) fn processor(&self) -> Option<Processor> {
        match self {
            Self::Form => Some(Processor::Form),
            Self::Multipart { .. } => Some(Processor::Multipart),
            Self::Json | Self::JsonLines | Self::BinaryJson(_) => Some(Processor::Json),
            Self::Xml => Some(Processor::Xml),
            _ => None,
        }
    }
}

impl Inspection {
    pub fn rules_want_body(&self) -> bool {
        self.transaction
            .as_ref()
            .is_some_and(|rules| rules.wants_request_body())
    }

    /// Whether the body has to wait for a verdict. The gates have one unless rules that are the
    /// only other check have switched the body off.
    pub fn wants_body(&self) -> bool {
        self.transaction.is_none()
            || self.scans()
            || self.rules_want_body()
            || self.chosen.profile().model.is_some()
    }

    /// Applies the gates on content type and coding, once it is known that there is a body.
    pub fn body_kind(&mut self) -> BodyKind {
        let (mut format, objection) = self.declared_format();
        if format == Format::File {
            let codings = Vec::new();
            objection
                .into_iter()
                .for_each(|(gate, reason)| self.gate(gate, reason));
            return BodyKind { format, codings };
        }
        if let Some((gate, reason)) = objection {
            self.gate(gate, reason);
        }
        match self
            .transaction
            .as_ref()
            .and_then(|rules| rules.processor())
        {
            chosen if chosen == format.processor() => {}
            Some(Processor::Form) => format = Format::Form,
            Some(Processor::Json) => format = Format::Json,
            Some(Processor::Xml) => format = Format::Xml,
            Some(Processor::Multipart) => self.fault(Fault::Malformed("no multipart boundary")),
            None => {}
        }
        let is_connect = |kind: &[u8]| {
            kind.to_ascii_lowercase()
                .starts_with(b"application/connect")
        };
        let header = match format {
            Format::Grpc if self.request.header("content-type").is_some_and(is_connect) => {
                "connect-content-encoding"
            }
            Format::Grpc | Format::GrpcText if self.request.header("grpc-encoding").is_some() => {
                "grpc-encoding"
            }
            _ => "content-encoding",
        };
        let codings = coding::parse_from_client(self.request.headers(header), &mut format);
        let codings = codings.unwrap_or_else(|fault| {
            self.fault(fault);
            Vec::new()
        });
        BodyKind { format, codings }
    }

    /// The format that the content type names, and what is wrong with that type.
    pub fn declared_format(&self) -> (Format, Option<(Gate, &'static str)>) {
        let allows = |essence: &str| {
            let allowed = self.chosen.profile().content_types.as_ref();
            allowed.is_none_or(|list| list.iter().any(|pattern| glob(pattern, essence)))
        };
        if self.request.is_file {
            let value = self.request.header("content-type").unwrap_or_default();
            let media = MediaType::parse(value);
            let essence = media
                .as_ref()
                .map_or("application/octet-stream", MediaType::essence);
            let objection =
                (!allows(essence)).then_some((Gate::ContentType, "not on the allow list"));
            return (Format::File, objection);
        }
        let mut values = self.request.headers("content-type");
        let value = match values.next() {
            Some(value) => value,
            // RFC 9110 section 8.3 lets a recipient assume this type.
            None if !allows("application/octet-stream") => {
                return (Format::Text, Some((Gate::ContentType, "missing")));
            }
            // Some frameworks take an unlabelled POST for a form, whatever bytes it starts with.
            None if self.request.method() == b"POST" => return (Format::Unlabelled, None),
            None => return (Format::Binary, None),
        };
        let refused = |reason| (media_type::guess(value), Some((Gate::ContentType, reason)));
        let Some(media) = MediaType::parse(value).filter(|_| values.next().is_none()) else {
            return refused("not one media type");
        };
        match media.format() {
            _ if !allows(media.essence()) => refused("not on the allow list"),
            None => refused("no boundary"),
            Some(format) if format != Format::Binary && !media.has_readable_charset() => (
                format,
                Some((Gate::BodyEncoding, Fault::UnknownEncoding.reason())),
            ),
            // What is put somewhere is a file, and the strings of a program would look hostile.
            Some(Format::Unknown) if self.request.method() == b"PUT" => (Format::Binary, None),
            Some(format) => (format, None),
        }
    }

    /// Inspects a body or one message of a stream, and then lets go of it.
    pub async fn body(
        &mut self,
        bytes: Vec<u8>,
        format: &Format,
        codings: &[Coding],
        extent: Extent,
    ) {
        let (bytes, extent) = self.inflate(bytes, codings, extent).await;
        if self.refusal().is_some() {
            return;
        }
        if extent == Extent::Prefix {
            self.truncated();
        }
        let before = self.request.fields.mark();
        let report = BodyReport {
            is_truncated: extent == Extent::Prefix,
            ..self.read_fields(bytes, format, extent).await
        };
        self.run_rules(report).await;
        self.scan(self.request.head_fields, Place::Text).await;

        // The response may take long, and the budget no longer counts these bytes.
        let is_kept = self
            .chosen
            .program()
            .is_some_and(|program| program.keeps_body);
        if !is_kept
            || self
                .transaction
                .as_ref()
                .is_some_and(|rules| rules.is_stream())
        {
            self.take_body(before);
        }
    }

    /// Inspects the start of a body whose rest will be inspected too, and gives it back. Phase 2
    /// waits for that rest, unless it has reason to refuse now.
    pub async fn body_so_far(&mut self, bytes: Vec<u8>, format: &Format) -> Vec<u8> {
        let before = self.request.fields.mark();
        let report = self.read_fields(bytes, format, Extent::Prefix).await;
        if !self.deferred.is_empty()
            || (self.rules_want_body() && self.rules_object(Some(report)).await)
        {
            self.run_rules(report).await;
        }
        self.scan(self.request.head_fields, Place::Text).await;
        self.take_body(before)
    }

    async fn read_fields(&mut self, bytes: Vec<u8>, format: &Format, extent: Extent) -> BodyReport {
        let profile = self.chosen.profile();
        let limits = Limits {
            json_depth: profile.max_json_depth as usize,
            json_string: profile.max_json_string as usize,
        };
        let mut oddities = self.boundary_oddities(format);
        let fields = &mut self.request.fields;
        fields.limit = fields.len() + profile.max_fields as usize;
        let parsed = body::parse(&bytes, format, extent, limits, fields, &mut oddities).await;
        self.request.body = bytes;
        let has_risen = self.chosen.profile().model.is_some()
            && Box::pin(self.score(self.request.head_fields)).await;
        // A form can name another method, and give a parameter of the query another value.
        if has_risen || !matches!(format, Format::Grpc | Format::Binary | Format::File) {
            self.request.memo.exclusions.take();
            self.run_custom_rules();
        }
        if let Err(fault) = parsed {
            self.fault(fault);
        }
        // Rules that decide on malformed bodies must learn of damage to a coding or a frame too.
        let damage = (self.deferred.iter()).find(|(gate, _)| *gate == Gate::BodyMalformed);
        BodyReport {
            fault: (parsed
                .err()
                .filter(|&fault| fault != Fault::UnknownEncoding))
            .or(damage.map(|&(_, reason)| Fault::Malformed(reason))),
            oddities,
            is_truncated: false,
            has_strings: matches!(format, Format::Grpc | Format::Protobuf),
        }
    }

    /// Forgets the fields that came after `mark`, and returns the bytes that they were in.
    fn take_body(&mut self, mark: (usize, usize)) -> Vec<u8> {
        self.with_rules(|rules, _| rules.drop_body());
        self.request.fields.rewind(mark);
        self.request.fields.shrink();
        std::mem::take(&mut self.request.body)
    }

    /// Refuses a body that goes on past what can be inspected, unless the user chose otherwise.
    pub fn past_limit(&mut self) {
        if !self.chosen.profile().passes_rest && self.refusal().is_none() {
            let reason = match self.chosen.program() {
                Some(_) => "more than 16 MiB besides uploaded files, the most that rules can read",
                None => "more than 64 MiB besides uploaded files, the most that can be read",
            };
            self.gate(Gate::InspectionLimit, reason);
        }
    }

    pub fn truncated(&mut self) {
        // With a limit of 0, the user knows that of every body.
        if self.refusal().is_none() && self.inspect_limit > 0 {
            self.gate(
                Gate::BodyTruncated,
                "only the start of the body was inspected",
            );
        }
    }

    async fn run_rules(&mut self, report: BodyReport) {
        if self.refusal().is_none() && self.rules_want_body() {
            let ran = self.await_rules(async |rules, cx| {
                let (size, settings) = (
                    rules.request_body(cx, Some(report)).await?,
                    &cx.program.settings,
                );
                Ok(size > settings.no_files_limit
                    && settings.rejects_large_request
                    && rules.enforces())
            });
            match ran.await {
                Some(Ok(true)) => {
                    self.gate(Gate::BodySize, "larger than SecRequestBodyNoFilesLimit")
                }
                Some(Err(fault)) => self.fault(fault),
                _ => {}
            }
        }
        self.apply_deferred();
    }

    fn boundary_oddities(&self, format: &Format) -> Oddities {
        let Format::Multipart { boundary, .. } = format else {
            return Oddities::NONE;
        };
        let parameters = self
            .request
            .header("content-type")
            .unwrap_or_default()
            .split(|&byte| byte == b';');
        let mut pairs = parameters.map(|pair| split_once(pair.trim_ascii_start(), b'='));
        match pairs.find(|(name, _)| name.trim_ascii().eq_ignore_ascii_case(b"boundary")) {
            Some((_, [b'"', ..])) => Oddities::BOUNDARY_QUOTED,
            Some((name, value))
                if name.len() + value.len() > b"boundary".len() + boundary.len() =>
            {
                Oddities::BOUNDARY_WHITESPACE
            }
            _ => Oddities::NONE,
        }
    }

    async fn inflate(
        &mut self,
        bytes: Vec<u8>,
        codings: &[Coding],
        extent: Extent,
    ) -> (Vec<u8>, Extent) {
        if codings.is_empty() {
            return (bytes, extent);
        }
        let profile = self.chosen.profile();
        let (sent, inflated) = &mut self.expansion;
        *sent += bytes.len() as u64;
        let by_ratio = sent
            .saturating_mul(profile.max_expansion_ratio.into())
            .max(FREE_EXPANSION);
        let allowed = by_ratio.saturating_sub(*inflated).min(self.max_body);
        let inspected = allowed.min(self.inspect_limit as u64);
        let decoded = coding::decode(bytes, codings, extent, inspected as usize).await;
        *inflated += decoded.0.len() as u64;
        match decoded {
            (bytes, Err(Fault::Expansion)) if inspected < allowed => {
                self.past_limit();
                (bytes, Extent::Prefix)
            }
            (bytes, Err(fault)) => {
                self.fault(fault);
                (bytes, extent)
            }
            (bytes, Ok(())) => (bytes, extent),
        }
    }
}

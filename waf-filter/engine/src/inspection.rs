//! Gates and signatures over one request's fields. [`Exchange`](crate::Exchange) decides when
//! each part runs.

use crate::body::coding::{self, Coding};
use crate::body::media_type::MediaType;
use crate::body::{self, Extent, Fault, Format, Limits};
use crate::exclusion::{Exclusion, glob};
use crate::finding::{Finding, Gate};
use crate::matching::Recent;
use crate::plan::Chosen;
use crate::request::{Field, Place, Request};
use crate::signatures::{Hit, Matcher, Scanner, Target};
use crate::{entropy, mask};

/// Findings that are kept of one request. Scanning stops there.
const MAX_FINDINGS: usize = 16;
/// A compressed body may inflate to this size whatever its ratio.
const FREE_EXPANSION: u64 = 2 << 20;

#[derive(Debug)]
pub(crate) struct Inspection {
    pub chosen: Chosen,
    pub request: Request,
    pub findings: Vec<Finding>,
    /// Compressed bytes so far, and what they inflated to. The ratio holds for their totals, or
    /// each message of a stream would get the free expansion anew.
    pub expansion: (u64, u64),
}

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

impl Inspection {
    pub fn refusal(&self) -> Option<u16> {
        self.findings.iter().find_map(|finding| finding.status)
    }

    /// Records a gate over the whole request, once.
    pub fn gate(&mut self, gate: Gate, reason: &str) {
        if self
            .findings
            .iter()
            .all(|finding| finding.rule != gate.id())
        {
            self.findings.push(Finding {
                rule: gate.id().to_owned(),
                category: Gate::CATEGORY.to_owned(),
                field: match gate {
                    Gate::ContentType => "header:content-type".to_owned(),
                    _ => "body".to_owned(),
                },
                detail: reason.to_owned(),
                status: gate.status(self.chosen.profile()),
            });
        }
    }

    pub fn fault(&mut self, fault: Fault) {
        let (gate, reason) = Gate::for_fault(fault);
        self.gate(gate, reason);
    }

    pub fn head(&mut self) {
        self.scan(0, Place::Path);
    }

    /// Applies the gates on content type and coding, once it is known that there is a body.
    pub fn body_kind(&mut self) -> BodyKind {
        let format = self.format().unwrap_or_else(|reason| {
            self.gate(Gate::ContentType, reason);
            Format::Text
        });
        let header = match format {
            Format::Grpc if self.request.header("grpc-encoding").is_some() => "grpc-encoding",
            _ => "content-encoding",
        };
        let codings = coding::parse(self.request.headers(header)).unwrap_or_else(|fault| {
            self.fault(fault);
            Vec::new()
        });
        BodyKind { format, codings }
    }

    fn format(&mut self) -> Result<Format, &'static str> {
        let allowed = &self.chosen.profile().content_types;
        let allows = |essence: &str| allowed.iter().any(|pattern| glob(pattern, essence));
        let mut values = self.request.headers("content-type");
        let media = match (values.next(), values.next()) {
            // RFC 9110 section 8.3 lets a recipient assume this type.
            (None, _) if !allows("application/octet-stream") => return Err("missing"),
            // Some frameworks take an unlabelled POST for a form, whatever bytes it starts with.
            (None, _) if self.request.method() == b"POST" => return Ok(Format::Unlabelled),
            (None, _) => return Ok(Format::Binary),
            (Some(value), None) => MediaType::parse(value).ok_or("not a media type")?,
            (Some(_), Some(_)) => return Err("repeated"),
        };
        drop(values);
        if !allows(media.essence()) {
            return Err("not on the allow list");
        }
        let format = media.format().ok_or("no boundary")?;
        if format != Format::Binary && !media.has_readable_charset() {
            self.fault(Fault::UnknownEncoding);
        }
        Ok(format)
    }

    /// Inspects a body or one message of a stream, and then lets go of it.
    pub fn body(&mut self, bytes: Vec<u8>, format: &Format, codings: &[Coding], extent: Extent) {
        let (bytes, extent) = self.inflate(bytes, codings, extent);
        if self.refusal().is_some() {
            return;
        }
        if extent == Extent::Prefix {
            self.gate(
                Gate::BodyTruncated,
                "only the start of the body was inspected",
            );
        }
        let profile = self.chosen.profile();
        let limits = Limits {
            json_depth: profile.max_json_depth as usize,
            json_string: profile.max_json_string as usize,
        };
        let fields = &mut self.request.fields;
        let before = fields.mark();
        fields.limit = fields.len() + profile.max_fields as usize;
        let parsed = body::parse(&bytes, format, extent, limits, fields);
        self.request.body = bytes;
        if let Err(fault) = parsed {
            self.fault(fault);
        }
        if self.refusal().is_none() {
            self.scan(self.request.head_fields, Place::Text);
        }
        // The response may take long, and the budget no longer counts these bytes.
        self.request.body = Vec::new();
        self.request.fields.rewind(before);
        self.request.fields.shrink();
    }

    fn inflate(&mut self, bytes: Vec<u8>, codings: &[Coding], extent: Extent) -> (Vec<u8>, Extent) {
        if codings.is_empty() {
            return (bytes, extent);
        }
        let profile = self.chosen.profile();
        let (sent, inflated) = &mut self.expansion;
        *sent += bytes.len() as u64;
        let by_ratio = sent
            .saturating_mul(profile.max_expansion_ratio.into())
            .max(FREE_EXPANSION);
        let allowed = by_ratio.saturating_sub(*inflated).min(profile.max_body);
        let inspected = allowed.min(profile.inspect_limit.into());
        let decoded = coding::decode(bytes, codings, extent, inspected as usize);
        *inflated += decoded.0.len() as u64;
        match decoded {
            (bytes, Err(Fault::Expansion)) if inspected < allowed => (bytes, Extent::Prefix),
            (bytes, Err(fault)) => {
                self.fault(fault);
                (bytes, extent)
            }
            (bytes, Ok(())) => (bytes, extent),
        }
    }

    /// Scans the fields from `first` on. `whole` says whose raw bytes they came from.
    fn scan(&mut self, first: usize, whole: Place) {
        let (request, profile) = (&self.request, self.chosen.profile());
        let mut scanner = Scanner::new(self.chosen.signatures(), &profile.deny_patterns, request);
        if scanner.is_idle() && profile.entropy_threshold.is_none() {
            return;
        }
        let mut report = Report {
            chosen: &self.chosen,
            request,
            findings: &mut self.findings,
            exclusions: None,
        };
        let (mut denied, mut clean_names) = (false, Recent::new());
        let threshold = profile.entropy_threshold.map(entropy::Threshold::new);
        for field in request.fields().iter().skip(first) {
            scan_field(&mut scanner, request, field, &mut clean_names);
            if let Some(hits) = scanner.take_hits() {
                denied |= hits
                    .iter()
                    .any(|hit| matches!(hit.matcher, Matcher::DenyPattern));
                report.hits(&request.label(field), request.value(field), hits);
            }
            if let Some(threshold) = &threshold
                && matches!(
                    field.place,
                    Place::Form | Place::Json | Place::XmlText | Place::Text
                )
                && let Some(bits) = threshold.exceeded_by(request.value(field))
            {
                let detail = || format!("{bits:.2} bits per byte");
                report.add(
                    Gate::Entropy.id(),
                    Gate::CATEGORY,
                    &request.label(field),
                    detail,
                );
            }
            if report.findings.len() >= MAX_FINDINGS {
                return;
            }
        }
        // A deny pattern may span fields, as `debug=true` does.
        if !denied {
            let raw = if whole == Place::Path {
                request.target()
            } else {
                &request.body
            };
            scanner.check_deny_patterns(raw);
            report.hits(whole.prefix(), raw, scanner.take_hits().unwrap_or_default());
        }
    }
}

fn scan_field<'r>(
    scanner: &mut Scanner<'_>,
    request: &'r Request,
    field: &Field,
    clean_names: &mut Recent<'r>,
) {
    let (name, mut value) = (request.name(field), request.value(field));
    let target = match field.place {
        Place::Path => Target::Path,
        // Its cookies are fields of their own, and exclusions name them.
        Place::Header if name == b"cookie" => return,
        Place::Header if name == b"user-agent" => Target::UserAgent,
        Place::Header => Target::Header,
        Place::PartHeader => {
            let (header, content) = crate::request::split_once(value, b':');
            if header.eq_ignore_ascii_case(b"content-disposition") {
                return;
            }
            value = content;
            Target::Header
        }
        Place::JsonLiteral => return scanner.scan_name(name, clean_names),
        Place::Cookie => Target::Cookie,
        Place::FileName => Target::FileName,
        Place::FileContent => Target::File,
        _ => Target::Value,
    };
    // A part's name is scanned once, with its content.
    if !matches!(field.place, Place::PartHeader | Place::FileName) {
        scanner.scan_name(name, clean_names);
    }
    scanner.scan(value, target, name);
    // What is no name was not meant as a pair: an application that reads the whole query or cookie
    // gets `1' or '1'='1` in one piece.
    let is_pair = matches!(field.place, Place::Query | Place::Form | Place::Cookie);
    if is_pair && !mask::is_plain_name(name) {
        let separator = if value.is_empty() { "" } else { "=" };
        scanner.scan(
            &[name, separator.as_bytes(), value].concat(),
            Target::Value,
            b"",
        );
    }
}

/// Turns hits into findings, unless an exclusion covers them.
struct Report<'a> {
    chosen: &'a Chosen,
    request: &'a Request,
    findings: &'a mut Vec<Finding>,
    /// Those that apply to this path, once a hit has asked.
    exclusions: Option<Vec<&'a Exclusion>>,
}

impl Report<'_> {
    fn hits(&mut self, label: &str, value: &[u8], hits: Vec<Hit<'_>>) {
        for Hit { matcher, excerpt } in hits {
            let (rule, category) = match matcher {
                Matcher::Signature(signature) => {
                    (signature.id.as_str(), signature.category.as_str())
                }
                Matcher::DenyPattern => (Gate::DenyPattern.id(), Gate::CATEGORY),
                Matcher::NestedEscapes => (Gate::NestedEscapes.id(), Gate::CATEGORY),
            };
            self.add(rule, category, label, || {
                // Operators deny leaked keys by pattern, and an excerpt that was decoded from
                // Base64 or nested JSON can hold what the value does not show.
                let is_shown = memchr::memmem::find(value, &excerpt).is_some();
                match matcher {
                    Matcher::Signature(_) if is_shown && mask::may_quote(label, value) => {
                        mask::tokens(&excerpt, excerpt.len())
                    }
                    _ => mask::MASK.to_owned(),
                }
            });
        }
    }

    fn add(&mut self, rule: &str, category: &str, label: &str, detail: impl FnOnce() -> String) {
        let profile = self.chosen.profile();
        let exclusions = self.exclusions.get_or_insert_with(|| {
            let all = profile.exclusions.iter();
            all.filter(|e| e.applies_to_path(self.request.path()))
                .collect()
        });
        if !exclusions
            .iter()
            .any(|e| e.covers_rule(rule, category) && e.covers_field(label))
        {
            self.findings.push(Finding {
                rule: rule.to_owned(),
                category: category.to_owned(),
                field: mask::label(label),
                detail: detail(),
                status: Some(profile.block_status),
            });
        }
    }
}

//! The built-in signatures, the deny patterns and the entropy gate, over a request's fields.

use std::cell::RefCell;
use std::ops::Range;

use super::Inspection;
use crate::evidence::Evidence;
use crate::exclusion::Exclusion;
use crate::familiar::{Familiar, Question, is_familiar};
use crate::finding::{Finding, Findings, Gate};
use crate::matching::Recent;
use crate::plan::Chosen;
use crate::request::{Field, Place, Request};
use crate::signatures::{Hit, Matcher, Scanner, Target, retrace};
use crate::{entropy, mask};

/// Scanning stops at this many findings.
const MAX_FINDINGS: usize = 16;

thread_local! {
    /// Headers in which a profile finds nothing.
    static CLEAN: RefCell<Familiar<()>> = RefCell::default();
}

impl Inspection {
    pub(super) fn scans(&self) -> bool {
        let profile = self.chosen.profile();
        profile.signature_set.is_some()
            || !profile.deny_patterns.is_empty()
            || profile.entropy_threshold.is_some()
    }

    /// Scans the fields from `first` on. `whole` says whose raw bytes they came from.
    pub(super) fn scan(&mut self, first: usize, whole: Place) {
        if !self.scans() || self.refusal().is_some() {
            return;
        }
        let earlier = self.findings.list.len();
        let (request, profile) = (&self.request, self.chosen.profile());
        let mut scanner = Scanner::new(&self.chosen, request, &*self.host);
        let mut report = Report {
            chosen: &self.chosen,
            request,
            findings: &mut self.findings,
            exclusions: None,
        };
        let (mut denied, mut clean_names) = (false, Recent::new());
        let threshold = profile.entropy_threshold.map(entropy::Threshold::new);
        for field in request.fields().iter().skip(first) {
            let question = question(&self.chosen, request, field);
            if question.is_some_and(|asked| CLEAN.with_borrow(|clean| clean.get(asked).is_some())) {
                continue;
            }
            scan_field(&mut scanner, request, field, &mut clean_names);
            if let Some(asked) = question.filter(|_| scanner.is_clean_anywhere()) {
                CLEAN.with_borrow_mut(|clean| clean.insert(asked, ()));
            }
            if let Some(hits) = scanner.take_hits() {
                denied |= hits
                    .iter()
                    .any(|hit| matches!(hit.matcher, Matcher::DenyPattern));
                report.hits(
                    &request.label(field),
                    request.name(field),
                    request.value(field),
                    hits,
                );
            }
            if let Some(threshold) = &threshold
                && matches!(
                    field.place,
                    Place::Form | Place::Json | Place::XmlText | Place::Text
                )
                && let Some(bits) = threshold.exceeded_by(request.value(field))
            {
                let detail = || format!("{bits:.2} bits per byte");
                let (rule, label) = (Gate::Entropy.id(), request.label(field));
                if report.add(rule, Gate::CATEGORY, &label, detail) {
                    (report.findings.dossier).add(|| evidence(rule, &label, request.value(field)));
                }
            }
            if report.findings.list.len() >= earlier + MAX_FINDINGS {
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
            report.hits(
                whole.prefix(),
                b"",
                raw,
                scanner.take_hits().unwrap_or_default(),
            );
        }
    }
}

#[inline]
fn question<'a>(chosen: &'a Chosen, request: &'a Request, field: &Field) -> Option<Question<'a>> {
    let name = (field.place == Place::Header).then(|| request.name(field))?;
    is_familiar(name).then(|| Question {
        chosen,
        judge: chosen.binding().profile,
        name,
        value: request.value(field),
    })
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
    findings: &'a mut Findings,
    /// Those that apply to this path, once a hit has asked.
    exclusions: Option<Vec<&'a Exclusion>>,
}

impl Report<'_> {
    fn hits(&mut self, label: &str, name: &[u8], value: &[u8], hits: Vec<Hit<'_>>) {
        for Hit { matcher, excerpt } in hits {
            let (rule, category) = match matcher {
                Matcher::Signature(signature) => {
                    (signature.id.as_str(), signature.category.as_str())
                }
                Matcher::DenyPattern => (Gate::DenyPattern.id(), Gate::CATEGORY),
                Matcher::NestedEscapes => (Gate::NestedEscapes.id(), Gate::CATEGORY),
            };
            let counts = self.add(rule, category, label, || {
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
            let deny = &self.chosen.profile().deny_patterns;
            let find = |text: &[u8]| match matcher {
                Matcher::Signature(signature) => signature.pattern.find(text),
                Matcher::DenyPattern => deny.find(text),
                Matcher::NestedEscapes => None,
            };
            if counts {
                (self.findings.dossier).add(|| retraced(rule, label, name, value, find));
            }
        }
    }

    /// Says whether it counts.
    fn add(
        &mut self,
        rule: &str,
        category: &str,
        label: &str,
        detail: impl FnOnce() -> String,
    ) -> bool {
        let profile = self.chosen.profile();
        let exclusions = self.exclusions.get_or_insert_with(|| {
            let all = profile.exclusions.iter();
            all.filter(|e| e.applies_to_path(self.request.path()))
                .collect()
        });
        if (exclusions.iter()).any(|e| e.covers_rule(rule, category) && e.covers_field(label)) {
            return false;
        }
        self.findings.refuse(profile.block_status, None);
        self.findings.list.push(Finding {
            rule: rule.to_owned(),
            category: category.to_owned(),
            field: mask::label(label),
            detail: detail(),
            message: String::new(),
        });
        true
    }
}

fn evidence(rule: &str, label: &str, value: &[u8]) -> Evidence {
    Evidence {
        rule: rule.to_owned(),
        field: Some(label.to_owned()),
        variable: None,
        value: value.to_vec(),
        steps: Vec::new(),
        matched: None,
    }
}

/// The match may be in the field's value, in its name, or in both as one text.
#[cold]
fn retraced(
    rule: &str,
    label: &str,
    name: &[u8],
    value: &[u8],
    find: impl Fn(&[u8]) -> Option<Range<usize>>,
) -> Evidence {
    let found = [value, name, &[name, b"=", value].concat()]
        .into_iter()
        .find_map(|text| {
            let (steps, range) = retrace(text, &find)?;
            Some(Evidence {
                steps,
                matched: Some(range),
                ..evidence(rule, label, text)
            })
        });
    found.unwrap_or_else(|| evidence(rule, label, value))
}

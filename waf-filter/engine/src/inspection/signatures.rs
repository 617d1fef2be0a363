//! The built-in signatures, the deny patterns and the entropy gate, over a request's fields.

use std::cell::RefCell;
use std::ops::Range;

use super::Inspection;
use crate::evidence::Evidence;
use crate::exclusion::Exclusion;
use crate::finding::{Finding, Findings, Gate};
use crate::matching::Recent;
use crate::memo::{Memo, MemoKey, is_memoized};
use crate::plan::Chosen;
use crate::request::{Field, Place, Request};
use crate::scanner::{Hit, Matcher, Scanner, retrace};
use crate::signatures::Target;
use crate::{entropy, mask, turns};

/// Scanning stops at this many findings.
const MAX_FINDINGS: usize = 16;

thread_local! {
    /// Headers in which a profile finds nothing.
    static CLEAN: RefCell<Memo<()>> = RefCell::default();
}

impl Inspection {
    pub(super) fn scans(&self) -> bool {
        let profile = self.chosen.profile();
        profile.signature_set.is_some()
            || !profile.deny_patterns.is_empty()
            || profile.entropy_threshold.is_some()
    }

    /// Scans the fields from `first` on. `whole` says whose raw bytes they came from.
    pub(super) async fn scan(&mut self, first: usize, whole: Place) {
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
            let key = key(&self.chosen, request, field);
            if key.is_some_and(|key| CLEAN.with_borrow(|clean| clean.get(key).is_some())) {
                continue;
            }
            let Some((name, value)) = parts(request, field) else {
                continue;
            };
            // The objects of an array repeat their keys.
            if let Some(name) = name.filter(|name| !name.is_empty() && !clean_names.contains(name))
            {
                if scanner.glance(name, Target::Name) {
                    scanner.examine(name, Target::Name, name).await;
                }
                if !scanner.has_hits() {
                    clean_names.insert(name);
                }
            }
            turns::after(value.map_or(0, |(text, _)| text.len()) + turns::PER_FIELD).await;
            if let Some((text, target)) = value
                && scanner.glance(text, target)
            {
                scanner.examine(text, target, request.name(field)).await;
            }
            if let Some(pair) = as_one_piece(request, field)
                && scanner.glance(&pair, Target::Value)
            {
                scanner.examine(&pair, Target::Value, b"").await;
            }
            if let Some(key) = key.filter(|_| scanner.is_clean_anywhere()) {
                CLEAN.with_borrow_mut(|clean| clean.admits(key).then(|| clean.insert(key, ())));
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
                    (report.findings.evidence).add(|| evidence(rule, &label, request.value(field)));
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
fn key<'a>(chosen: &'a Chosen, request: &'a Request, field: &Field) -> Option<MemoKey<'a>> {
    let name = (field.place == Place::Header).then(|| request.name(field))?;
    is_memoized(name).then(|| MemoKey {
        chosen,
        scope: chosen.binding().profile,
        name,
        value: request.value(field),
    })
}

/// The name and the value, each if it is to be scanned.
type Parts<'r> = (Option<&'r [u8]>, Option<(&'r [u8], Target)>);

#[inline]
fn parts<'r>(request: &'r Request, field: &Field) -> Option<Parts<'r>> {
    let (name, value) = (request.name(field), request.value(field));
    let target = match field.place {
        Place::Path => Target::Path,
        // Its cookies are fields of their own, and exclusions name them.
        Place::Header if name == b"cookie" => return None,
        Place::Header if name == b"user-agent" => Target::UserAgent,
        Place::Header => Target::Header,
        // A part's name is scanned once, with its content.
        Place::PartHeader => {
            let (header, content) = crate::request::split_once(value, b':');
            let is_disposition = header.eq_ignore_ascii_case(b"content-disposition");
            return (!is_disposition).then_some((None, Some((content, Target::Header))));
        }
        Place::FileName => return Some((None, Some((value, Target::FileName)))),
        Place::JsonLiteral => return Some((Some(name), None)),
        Place::Cookie => Target::Cookie,
        Place::FileContent => Target::File,
        _ => Target::Value,
    };
    Some((Some(name), Some((value, target))))
}

/// What is no name was not meant as a pair: an application that reads the whole query or cookie gets
/// `1' or '1'='1` in one piece.
#[inline]
fn as_one_piece(request: &Request, field: &Field) -> Option<Vec<u8>> {
    let is_pair = matches!(field.place, Place::Query | Place::Form | Place::Cookie);
    let name = is_pair
        .then(|| request.name(field))
        .filter(|name| !mask::is_plain_name(name))?;
    let value = request.value(field);
    let separator = if value.is_empty() { "" } else { "=" };
    Some([name, separator.as_bytes(), value].concat())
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
                (self.findings.evidence).add(|| retraced(rule, label, name, value, find));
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

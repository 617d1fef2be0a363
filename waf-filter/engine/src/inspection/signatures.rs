//! The built-in signatures, the deny patterns and the entropy gate, over a request's fields.

use std::cell::RefCell;
use std::ops::Range;

use super::Inspection;
use crate::evidence::Evidence;
use crate::exclusion::{Exclusion, Exclusions};
use crate::finding::{Finding, Findings, Gate};
use crate::matching::Recent;
use crate::memo::{Memo, MemoKey, is_memoized};
use crate::plan::Chosen;
use crate::request::{Field, Place, Request, with_merged_slashes};
use crate::scanner::{Hit, Matcher, Scanner, retrace, unescaped};
use crate::signatures::Target;
use crate::{entropy, mask, turns};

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
            findings: &mut self.findings,
            exclusions: Exclusions::new(&profile.exclusions, request, &*self.host),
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
            let target = match field.place {
                Place::Header => Target::HeaderName,
                Place::Query => Target::QueryName,
                _ => Target::Name,
            };
            // The objects of an array repeat their keys.
            let is_known = |name| target == Target::Name && clean_names.contains(name);
            if let Some(name) = name.filter(|name| !name.is_empty() && !is_known(name)) {
                if scanner.glance(name, target) {
                    scanner.examine(name, target, name).await;
                }
                if !scanner.has_hits() && target == Target::Name {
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
            if report.findings.is_full(earlier) {
                return;
            }
        }
        // A deny pattern may span fields, as `debug=true` does.
        if !denied && !profile.deny_patterns.is_empty() {
            let raw = if whole == Place::Path {
                request.target()
            } else {
                &request.body
            };
            scanner.check_deny_patterns(raw);
            if let Some(merged) =
                with_merged_slashes(request.target()).filter(|_| whole == Place::Path)
            {
                scanner.check_deny_patterns(&merged);
            }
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
    findings: &'a mut Findings,
    exclusions: Exclusions<'a>,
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
                // Operators deny leaked keys by pattern.
                match matches!(matcher, Matcher::Signature(_)) && may_quote(label, value, &excerpt)
                {
                    true => mask::tokens(&excerpt, excerpt.len()),
                    false => mask::MASK.to_owned(),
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
        let is_users_own = [Gate::DenyPattern, Gate::Entropy]
            .map(Gate::id)
            .contains(&rule);
        let has_rule = |own: &Exclusion| {
            own.rules.is_empty()
                || own.names(|name| name == rule || name == category)
                || (own.covers_attacks() && !is_users_own)
        };
        if let Some(exclusion) = self.exclusions.covering(Some(label), has_rule) {
            self.findings.evidence.excuse(rule, Some(label), exclusion);
            return false;
        }
        self.findings
            .refuse(self.chosen.profile().block_status, None);
        self.findings.add(Finding {
            rule: rule.to_owned(),
            category: category.to_owned(),
            field: mask::label(label),
            detail: detail(),
            message: String::new(),
        });
        true
    }
}

/// An excerpt that was decoded from Base64 or nested JSON can hold what the value does not show. One
/// behind escapes, as in a post's code block, is judged with the text around it.
fn may_quote(label: &str, value: &[u8], excerpt: &[u8]) -> bool {
    let shows = |text: &[u8]| memchr::memmem::find(text, excerpt).is_some();
    mask::may_quote(label, value)
        && (shows(value)
            || Some(unescaped(value))
                .is_some_and(|text| shows(&text) && mask::may_quote(label, &text)))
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

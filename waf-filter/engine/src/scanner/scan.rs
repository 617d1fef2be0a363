//! Runs the signatures and deny patterns over a value and each of its other readings.

use std::ops::Range;

use super::{normalise, own_site};
use crate::body::{self, FILE_END_LEN, Fault, Limits, json};
use crate::host::Host;
use crate::matching::{Bits, Classes, Literals, Sighting};
use crate::plan::{Chosen, Profile};
use crate::request::{Fields, Name, Request};
use crate::signatures::{Signature, SignatureSet, Target};
use crate::{referer, turns};

/// Layers of escapes that are undone. Nested redirect URLs reach three or four.
const MAX_LAYERS: usize = 6;
/// How deep Base64 and JSON inside a value are opened. Message queues wrap an event in three or four.
const MAX_NESTING: usize = 6;
/// What they hold may add up to this many times the value, since each reading is opened anew.
const MAX_NESTED_GROWTH: usize = 12;
const EXCERPT_LEN: usize = 80;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Matcher<'p> {
    Signature(&'p Signature),
    DenyPattern,
    /// Escapes, Base64 or JSON are left that a limit keeps from being undone.
    NestedEscapes,
}

#[derive(Debug)]
pub(crate) struct Hit<'p> {
    pub matcher: Matcher<'p>,
    /// The start of the text that matched.
    pub excerpt: Vec<u8>,
}

/// Made once per phase of a request, so that its buffers serve every value.
pub(crate) struct Scanner<'p> {
    set: Option<&'p SignatureSet>,
    deny: &'p Literals,
    profile: &'p Profile,
    request: &'p Request,
    host: &'p dyn Host,
    /// How many more bytes may be scanned that were found inside the current value.
    nested_room: usize,
    seen: Sighting,
    spare: Vec<Vec<u8>>,
    /// The signatures in `hits`.
    matched: Bits,
    hits: Vec<Hit<'p>>,
    /// A match was let off for what another of the request's headers says.
    has_let_off: bool,
}

/// What is being scanned.
#[derive(Clone, Copy)]
struct Subject<'a> {
    target: Target,
    field_name: &'a [u8],
    nesting: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    Any,
    Shell,
}

impl<'p> Scanner<'p> {
    pub fn new(chosen: &'p Chosen, request: &'p Request, host: &'p dyn Host) -> Self {
        Self {
            set: chosen.signatures(),
            deny: &chosen.profile().deny_patterns,
            profile: chosen.profile(),
            request,
            host,
            nested_room: 0,
            seen: Sighting::default(),
            spare: Vec::new(),
            matched: Bits::default(),
            hits: Vec::new(),
            has_let_off: false,
        }
    }

    /// Whether what was last scanned would have no hit in another request either.
    pub fn is_clean_anywhere(&self) -> bool {
        self.hits.is_empty() && !self.has_let_off
    }

    pub fn has_hits(&self) -> bool {
        !self.hits.is_empty()
    }

    /// The hits since the last call, each rule once.
    #[inline]
    pub fn take_hits(&mut self) -> Option<Vec<Hit<'p>>> {
        if self.hits.is_empty() {
            return None;
        }
        self.matched.clear();
        Some(std::mem::take(&mut self.hits))
    }

    /// Screens a value, which is all that most need. True if [`Self::examine`] must follow.
    #[inline]
    pub fn glance(&mut self, text: &[u8], target: Target) -> bool {
        if text.is_empty() || target == Target::File {
            return !text.is_empty();
        }
        let classes = self.screen(text, target, Reader::Any);
        // Every other reading but Base64 needs marks that plain words lack.
        let is_plain = const { Classes::of(b"aA0 _-.,:@") }.includes(classes);
        !self.seen.candidates.is_empty() || !is_plain || normalise::may_be_base64(text, classes)
    }

    pub async fn examine(&mut self, text: &[u8], target: Target, field_name: &[u8]) {
        let subject = Subject {
            target,
            field_name,
            nesting: 0,
        };
        if target != Target::File {
            self.nested_room = text.len().saturating_mul(MAX_NESTED_GROWTH);
            return self.examine_value(text, subject).await;
        }
        self.check_deny_patterns(text);
        let (head, tail_start) = (
            text.get(..FILE_END_LEN),
            text.len().saturating_sub(FILE_END_LEN),
        );
        self.check(head.unwrap_or(text), subject, Reader::Any).await;
        if let Some(tail) = text.get(tail_start..).filter(|_| tail_start > 0) {
            self.check(tail, subject, Reader::Any).await;
        }
    }

    /// Goes on from a glance.
    async fn examine_value(&mut self, text: &[u8], subject: Subject<'_>) {
        let classes = self.seen.classes;
        if !self.seen.candidates.is_empty() {
            self.confirm_all(text, subject, Reader::Any).await;
        }
        // Decoding can break a payload as well as reveal one, so the value as sent is read too.
        self.scan_readings(text, classes, subject).await;
        if classes.meets(normalise::ESCAPES) {
            self.scan_unescaped(text, subject).await;
        }
    }

    async fn scan_unescaped(&mut self, text: &[u8], subject: Subject<'_>) {
        let (mut decoded, mut next) = (self.buffer(), self.buffer());
        if normalise::unescape(text, &mut decoded).await {
            let mut layers = 1;
            while normalise::unescape(&decoded, &mut next).await {
                if layers == MAX_LAYERS {
                    self.hit_once(Matcher::NestedEscapes, &decoded, 0..decoded.len());
                    break;
                }
                // Most applications decode once more at most, so the first layer counts by itself.
                if layers == 1 {
                    self.check(&decoded, subject, Reader::Any).await;
                }
                std::mem::swap(&mut decoded, &mut next);
                layers += 1;
            }
            let classes = self.check(&decoded, subject, Reader::Any).await;
            self.scan_readings(&decoded, classes, subject).await;
        }
        self.spare.extend([decoded, next]);
    }

    async fn scan_readings(&mut self, text: &[u8], classes: Classes, subject: Subject<'_>) {
        let mut other = self.buffer();
        if normalise::may_hold_comment(classes) {
            // A comment parts words for a database, but joins them for a filter that strips it.
            for filler in [&b" "[..], b""] {
                if !normalise::strip_comments(text, filler, &mut other).await {
                    break;
                }
                self.check(&other, subject, Reader::Any).await;
            }
        }
        if normalise::may_hold_quoted_command(classes) && normalise::unquote(text, &mut other).await
        {
            self.check(&other, subject, Reader::Shell).await;
        }
        turns::after(text.len()).await;
        let inner = Subject {
            nesting: subject.nesting + 1,
            ..subject
        };
        if normalise::base64_text(text, classes, &mut other) {
            self.scan_nested(&other, inner).await;
        } else if classes.meets(const { Classes::of(b"\"") }) && body::looks_like_json(text) {
            self.scan_json(text, inner).await;
        }
        self.spare.push(other);
    }

    /// Scans what was found inside a value. Past a limit, that is a hit in itself.
    async fn scan_nested(&mut self, text: &[u8], subject: Subject<'_>) {
        match self.nested_room.checked_sub(text.len()) {
            Some(room) if subject.nesting <= MAX_NESTING => {
                self.nested_room = room;
                turns::after(text.len() + turns::PER_FIELD).await;
                if self.glance(text, subject.target) {
                    Box::pin(self.examine_value(text, subject)).await;
                }
            }
            _ => self.hit_once(Matcher::NestedEscapes, text, 0..text.len()),
        }
    }

    async fn scan_json(&mut self, text: &[u8], subject: Subject<'_>) {
        let mut fields = Fields::default();
        fields.limit = self.profile.max_fields as usize;
        let limits = Limits {
            json_depth: usize::MAX,
            json_string: usize::MAX,
        };
        // Text that only begins like JSON is no fault here, and what was read is still scanned.
        if json::parse(text, json::Values::Many, limits, &mut fields).await
            == Err(Fault::TooManyFields)
        {
            self.hit_once(Matcher::NestedEscapes, text, 0..text.len());
        }
        for field in fields.list() {
            let field_name = match field.name {
                Name::Text(span) => fields.resolve(span, text),
                Name::Index(_) => subject.field_name,
            };
            let inner = |target| Subject {
                target,
                field_name,
                ..subject
            };
            if let Name::Text(_) = field.name {
                self.scan_nested(field_name, inner(Target::Name)).await;
            }
            let target = if subject.target == Target::Cookie {
                Target::Cookie
            } else {
                Target::Value
            };
            self.scan_nested(fields.resolve(field.value, text), inner(target))
                .await;
        }
    }

    /// Matches one reading, and returns its classes of bytes.
    async fn check(&mut self, text: &[u8], subject: Subject<'_>, reader: Reader) -> Classes {
        turns::after(text.len()).await;
        let classes = self.screen(text, subject.target, reader);
        if !self.seen.candidates.is_empty() {
            self.confirm_all(text, subject, reader).await;
        }
        classes
    }

    /// Leaves the signatures that may match in `seen`.
    fn screen(&mut self, text: &[u8], target: Target, reader: Reader) -> Classes {
        if reader == Reader::Any && !self.deny.is_empty() {
            self.check_deny_patterns(text);
        }
        let wanted = |set: &'p SignatureSet| Some((set, set.by_target.get(target as usize)?));
        match self.set.and_then(wanted) {
            Some((set, wanted)) => set.screen.scan(text, wanted, &mut self.seen),
            None => self.seen.classes = Classes::scan(text),
        }
        self.seen.classes
    }

    async fn confirm_all(&mut self, text: &[u8], subject: Subject<'_>, reader: Reader) {
        let Some(set) = self.set else { return };
        self.seen.candidates.sort_unstable();
        for index in self.seen.candidates.iter().map(|&index| index as usize) {
            turns::after(text.len()).await;
            if (reader == Reader::Any || set.unquoted.contains(index))
                && !self.matched.contains(index)
                && let Some(signature) = set.signatures.get(index)
                && let Some(range) = confirm(signature, text, subject.field_name)
            {
                let is_referer =
                    subject.target == Target::Header && subject.field_name == b"referer";
                if (signature.except_own_host
                    && own_site::has_url(text, self.request, self.profile, self.host))
                    || (signature.except_referer && is_referer && referer::is_page(self.request))
                {
                    self.has_let_off = true;
                    continue;
                }
                self.matched.insert(index);
                self.hits
                    .push(hit(Matcher::Signature(signature), text, range));
            }
        }
    }

    pub fn check_deny_patterns(&mut self, text: &[u8]) {
        if let Some(range) = self.deny.find(text) {
            self.hit_once(Matcher::DenyPattern, text, range);
        }
    }

    fn hit_once(&mut self, matcher: Matcher<'p>, text: &[u8], range: Range<usize>) {
        let kind = std::mem::discriminant(&matcher);
        if !self
            .hits
            .iter()
            .any(|hit| std::mem::discriminant(&hit.matcher) == kind)
        {
            self.hits.push(hit(matcher, text, range));
        }
    }

    fn buffer(&mut self) -> Vec<u8> {
        self.spare.pop().unwrap_or_default()
    }
}

fn confirm(signature: &Signature, text: &[u8], field_name: &[u8]) -> Option<Range<usize>> {
    let range = signature.pattern.find(text)?;
    // A longer name is none that we let off, and each member of an array would pay for its length.
    let by_name = signature
        .except_in
        .as_ref()
        .filter(|_| field_name.len() <= 64);
    let let_off = signature.except.as_ref().is_some_and(|p| p.is_match(text))
        || by_name.is_some_and(|p| p.is_match(field_name));
    (!let_off).then_some(range)
}

fn hit<'p>(matcher: Matcher<'p>, text: &[u8], range: Range<usize>) -> Hit<'p> {
    let matched = text.get(range).unwrap_or_default();
    Hit {
        matcher,
        excerpt: matched.get(..EXCERPT_LEN).unwrap_or(matched).to_vec(),
    }
}

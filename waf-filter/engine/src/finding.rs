//! What inspection found.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::body::Fault;
use crate::evidence::EvidenceLog;
use crate::plan::{Action, Challenge, Profile};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub rule: String,
    pub category: String,
    /// The field's label, with secrets masked.
    pub field: String,
    /// The text that matched with secrets masked, a gate's reason, or a rule's `logdata`.
    pub detail: String,
    /// A rule's `msg`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// Past this many findings, only a rule's first is kept.
const MAX_REPEATS: usize = 64;
/// Scanning stops at this many findings. In shadow mode it goes on, for new rules and fields only.
const MAX_SCANNED: usize = 16;
const MAX_IN_SHADOW: usize = 256;

/// A request's findings, and what they mean for it.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    pub list: Vec<Finding>,
    /// The status of the refusal. Inspection ends with it.
    pub refusal: Option<u16>,
    pub location: Option<Vec<u8>>,
    /// What would lift the refusal.
    pub challenge: Option<Challenge>,
    /// Inspection then goes on after a match, so that one record shows all that would block.
    is_shadow: bool,
    /// The rules and fields of the findings in shadow mode, without places in arrays.
    shapes: BTreeSet<(String, String)>,
    /// The status of the first refusal that shadow mode, or rules in detection mode, held back.
    pub held_back: Option<u16>,
    pub evidence: EvidenceLog,
}

impl Findings {
    pub fn new(is_shadow: bool) -> Self {
        Self {
            is_shadow,
            ..Self::default()
        }
    }

    pub fn is_shadow(&self) -> bool {
        self.is_shadow
    }

    pub fn has_room_for(&self, rule: &str) -> bool {
        let most = if self.is_shadow {
            MAX_IN_SHADOW
        } else {
            MAX_REPEATS
        };
        self.list.len() < most || !self.has(rule)
    }

    /// Whether a scan that began with `earlier` findings has enough.
    #[inline]
    pub fn is_full(&self, earlier: usize) -> bool {
        let len = self.list.len();
        len >= earlier + MAX_SCANNED && (!self.is_shadow || len >= MAX_IN_SHADOW)
    }

    pub fn has(&self, rule: &str) -> bool {
        self.list.iter().any(|finding| finding.rule == rule)
    }

    pub fn add(&mut self, finding: Finding) {
        let shape = || {
            let field = finding.field.replace(|c: char| c.is_ascii_digit(), "");
            (finding.rule.clone(), field)
        };
        let is_repeat =
            self.is_shadow && !self.shapes.insert(shape()) && self.list.len() >= MAX_SCANNED;
        if !is_repeat && !self.list.contains(&finding) {
            self.list.push(finding);
        }
    }

    pub fn refuse(&mut self, status: u16, location: Option<Vec<u8>>) {
        if self.is_shadow {
            self.would_refuse(status);
        } else if self.refusal.is_none() {
            (self.refusal, self.location) = (Some(status), location);
        }
    }

    /// Refuses for a limit, which ends the inspection in shadow mode too.
    pub fn stop(&mut self, status: u16) {
        self.refuse(status, None);
        self.refusal = self.refusal.or(self.held_back);
    }

    /// Ends an inspection in shadow mode that has nothing more to look at.
    #[inline]
    pub fn end_shadow(&mut self) {
        if self.is_shadow {
            self.refusal = self.refusal.or(self.held_back);
        }
    }

    pub fn would_refuse(&mut self, status: u16) {
        self.held_back.get_or_insert(status);
    }

    /// Records a gate that SecLang rules ran into. It refuses only where they would.
    pub fn stop_rules(&mut self, gate: Gate, reason: &str, profile: &Profile, enforced: bool) {
        if !self.has(gate.id()) {
            self.list.push(gate.finding(reason));
        }
        match gate.status(profile) {
            Some(status) if enforced => self.refuse(status, None),
            Some(status) => self.would_refuse(status),
            None => {}
        }
    }
}

/// The rules that are code, not signatures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    BodySize,
    BodyExpansion,
    BodyFields,
    BodyDepth,
    BodyMalformed,
    BodyEncoding,
    /// The rest of the body passed uninspected.
    BodyTruncated,
    /// A body has more to inspect than the filter can take.
    InspectionLimit,
    ContentType,
    JsonStringLength,
    Overload,
    SlowBody,
    Entropy,
    DenyPattern,
    NestedEscapes,
    ResponseSize,
    ResponseEncoding,
    /// A SecLang rule could not be evaluated within its bounds.
    RuleLimit,
}

impl Gate {
    pub const CATEGORY: &str = "gate";

    pub const ALL: [Self; 18] = [
        Self::BodySize,
        Self::BodyExpansion,
        Self::BodyFields,
        Self::BodyDepth,
        Self::BodyMalformed,
        Self::BodyEncoding,
        Self::BodyTruncated,
        Self::InspectionLimit,
        Self::ContentType,
        Self::JsonStringLength,
        Self::Overload,
        Self::SlowBody,
        Self::Entropy,
        Self::DenyPattern,
        Self::NestedEscapes,
        Self::ResponseSize,
        Self::ResponseEncoding,
        Self::RuleLimit,
    ];

    pub fn id(self) -> &'static str {
        match self {
            Self::BodySize => "body-size",
            Self::BodyExpansion => "body-expansion",
            Self::BodyFields => "body-fields",
            Self::BodyDepth => "body-depth",
            Self::BodyMalformed => "body-malformed",
            Self::BodyEncoding => "body-encoding",
            Self::BodyTruncated => "body-truncated",
            Self::InspectionLimit => "inspection-limit",
            Self::ContentType => "content-type",
            Self::JsonStringLength => "json-string-length",
            Self::Overload => "overload",
            Self::SlowBody => "slow-body",
            Self::Entropy => "entropy",
            Self::DenyPattern => "deny-pattern",
            Self::NestedEscapes => "nested-escapes",
            Self::ResponseSize => "response-size",
            Self::ResponseEncoding => "response-encoding",
            Self::RuleLimit => "rule-limit",
        }
    }

    /// The profile key that governs a gate over the whole request. The other gates judge single
    /// fields, and exclusions apply to them.
    pub fn setting(self) -> Option<&'static str> {
        Some(match self {
            Self::BodySize => "max_body_mb",
            Self::BodyExpansion => "max_expansion_ratio",
            Self::BodyFields => "max_fields",
            Self::BodyDepth => "max_json_depth",
            Self::BodyMalformed => "on_malformed_body",
            Self::BodyEncoding | Self::ResponseEncoding => "on_unknown_encoding",
            Self::BodyTruncated | Self::InspectionLimit => "inspect_body_mb",
            Self::ContentType => "content_types",
            Self::JsonStringLength => "max_json_string_kb",
            Self::Overload | Self::SlowBody => "on_overload",
            Self::ResponseSize => "SecResponseBodyLimit",
            Self::RuleLimit => "rules",
            Self::Entropy | Self::DenyPattern | Self::NestedEscapes => return None,
        })
    }

    pub(crate) fn status(self, profile: &Profile) -> Option<u16> {
        let (action, status) = match self {
            Self::BodySize | Self::BodyExpansion | Self::BodyFields | Self::InspectionLimit => {
                (Action::Block, 413)
            }
            Self::ContentType => (Action::Block, 415),
            Self::BodyEncoding => (profile.on_unknown_encoding, 415),
            Self::BodyMalformed => (profile.on_malformed_body, profile.block_status),
            Self::Overload => (profile.on_overload, 503),
            Self::SlowBody => (profile.on_overload, 408),
            Self::ResponseSize => (Action::Block, 500),
            Self::ResponseEncoding => (profile.on_unknown_encoding, 500),
            Self::BodyTruncated => return None,
            _ => (Action::Block, profile.block_status),
        };
        (action == Action::Block).then_some(status)
    }

    pub(crate) fn finding(self, reason: &str) -> Finding {
        Finding {
            rule: self.id().to_owned(),
            category: Self::CATEGORY.to_owned(),
            field: match self {
                Self::ContentType => "header:content-type",
                Self::ResponseSize | Self::ResponseEncoding => "response-body",
                Self::RuleLimit => "",
                _ => "body",
            }
            .to_owned(),
            detail: reason.to_owned(),
            message: String::new(),
        }
    }

    pub(crate) fn for_fault(fault: Fault) -> Self {
        match fault {
            Fault::Cut | Fault::Malformed(_) => Self::BodyMalformed,
            Fault::UnknownEncoding => Self::BodyEncoding,
            Fault::TooDeep => Self::BodyDepth,
            Fault::StringTooLong => Self::JsonStringLength,
            Fault::TooManyFields => Self::BodyFields,
            Fault::Expansion => Self::BodyExpansion,
        }
    }

    /// Whether it says that a body could not be read. SecLang rules get their say on that first.
    pub(crate) fn is_about_reading(self) -> bool {
        matches!(
            self,
            Self::BodyMalformed | Self::BodyEncoding | Self::BodyDepth | Self::ContentType
        )
    }
}

//! What inspection found.

use serde::Serialize;

use crate::body::Fault;
use crate::plan::{Action, Profile};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub rule: String,
    pub category: String,
    /// The field's label, with secrets masked.
    pub field: String,
    /// The text that matched with secrets masked, or a gate's reason.
    pub detail: String,
    /// The status of the refusal, or `None` if the finding is only logged.
    #[serde(skip)]
    pub status: Option<u16>,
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
    ContentType,
    JsonStringLength,
    Overload,
    Entropy,
    DenyPattern,
    NestedEscapes,
}

impl Gate {
    pub const CATEGORY: &str = "gate";

    pub const ALL: [Self; 13] = [
        Self::BodySize,
        Self::BodyExpansion,
        Self::BodyFields,
        Self::BodyDepth,
        Self::BodyMalformed,
        Self::BodyEncoding,
        Self::BodyTruncated,
        Self::ContentType,
        Self::JsonStringLength,
        Self::Overload,
        Self::Entropy,
        Self::DenyPattern,
        Self::NestedEscapes,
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
            Self::ContentType => "content-type",
            Self::JsonStringLength => "json-string-length",
            Self::Overload => "overload",
            Self::Entropy => "entropy",
            Self::DenyPattern => "deny-pattern",
            Self::NestedEscapes => "nested-escapes",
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
            Self::BodyEncoding => "on_unknown_encoding",
            Self::BodyTruncated => "inspect_body_mb",
            Self::ContentType => "content_types",
            Self::JsonStringLength => "max_json_string_kb",
            Self::Overload => "on_overload",
            Self::Entropy | Self::DenyPattern | Self::NestedEscapes => return None,
        })
    }

    pub(crate) fn status(self, profile: &Profile) -> Option<u16> {
        let (action, status) = match self {
            Self::BodySize | Self::BodyExpansion | Self::BodyFields => (Action::Block, 413),
            Self::ContentType => (Action::Block, 415),
            Self::BodyEncoding => (profile.on_unknown_encoding, 415),
            Self::BodyMalformed => (profile.on_malformed_body, profile.block_status),
            Self::Overload => (profile.on_overload, 503),
            Self::BodyTruncated => return None,
            _ => (Action::Block, profile.block_status),
        };
        (action == Action::Block).then_some(status)
    }

    pub(crate) fn for_fault(fault: Fault) -> (Self, &'static str) {
        match fault {
            Fault::Cut => (Self::BodyMalformed, "the body ends early"),
            Fault::Malformed(reason) => (Self::BodyMalformed, reason),
            Fault::UnknownEncoding => (Self::BodyEncoding, "unknown coding or character set"),
            Fault::TooDeep => (Self::BodyDepth, "nested too deeply"),
            Fault::StringTooLong => (Self::JsonStringLength, "a string is too long"),
            Fault::TooManyFields => (Self::BodyFields, "too many fields"),
            Fault::Expansion => (Self::BodyExpansion, "the body inflates past its limit"),
        }
    }
}

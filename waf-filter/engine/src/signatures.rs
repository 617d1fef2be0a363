//! The built-in signatures as the compiler leaves them. `scanner` runs them.

use serde::{Deserialize, Serialize};

use crate::matching::{Bits, Pattern, Screen};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    pub id: String,
    pub category: String,
    pub pattern: Pattern,
    /// Whole values that are let off. It is anchored at both ends, so it cannot cover for more.
    pub except: Option<Pattern>,
    /// Names of fields that are let off.
    pub except_in: Option<Pattern>,
    /// Whether a URL to the site itself is let off.
    pub except_own_host: bool,
    /// Whether a `Referer` is let off that is a page's URL.
    pub except_referer: bool,
}

/// The kinds of text that a signature can be aimed at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    Path,
    /// The name of a parameter, cookie or header, or a key.
    Name,
    /// Some of those names.
    HeaderName,
    QueryName,
    /// The value of a parameter, or body text.
    Value,
    Cookie,
    Header,
    UserAgent,
    FileName,
    /// An uploaded file or a binary body.
    File,
}

impl Target {
    pub const ALL: [Self; 10] = [
        Self::Path,
        Self::Name,
        Self::HeaderName,
        Self::QueryName,
        Self::Value,
        Self::Cookie,
        Self::Header,
        Self::UserAgent,
        Self::FileName,
        Self::File,
    ];
}

/// The signatures of one mode.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SignatureSet {
    pub signatures: Vec<Signature>,
    pub screen: Screen,
    /// The signatures for each of [`Target::ALL`].
    pub by_target: Vec<Bits>,
    /// Those that also see a value as a shell would, without its quoting.
    pub unquoted: Bits,
}

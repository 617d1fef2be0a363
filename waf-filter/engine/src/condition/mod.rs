//! The `when` and `unless` of custom rules and exclusions.
//!
//! Servers differ in how they read a request, so a test has three results. What blocks needs one
//! reading that matches, and what lets a request off needs all of them.

mod field;
mod path;

use std::cell::OnceCell;

use ipnet::IpNet;
use redan_routing::HostPattern;
use serde::{Deserialize, Serialize};

pub use field::{FieldKind, FieldTest, is_spelling_of};
pub use path::PathPattern;

use crate::host::Host;
use crate::request::{Place, Request, split_once};
use crate::wildcard::glob;

/// With these, a client asks a framework to take the request for one of another method.
const METHOD_HEADERS: [&str; 3] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
];

/// The client's reputation. The filter that sets it removes what the client has sent.
const SCORE_HEADER: &str = "x-redan-score";

/// The requests that meet `when`, and do not meet `unless`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Scope {
    pub when: Condition,
    pub unless: Option<Condition>,
}

/// Every list that is not empty must have a match. Of `fields`, each must.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Condition {
    pub paths: Vec<PathPattern>,
    /// In upper case.
    pub methods: Vec<String>,
    /// Globs in lower case.
    pub hosts: Vec<String>,
    pub fields: Vec<FieldTest>,
    pub clients: Vec<IpNet>,
    pub tags: Vec<String>,
    pub anomaly_above: Option<u8>,
    pub reputation_above: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Match {
    No,
    /// For some servers.
    Maybe,
    Yes,
}

/// A request, with what several conditions would each have to work out.
pub(crate) struct Subject<'a> {
    request: &'a Request,
    host: &'a dyn Host,
    path: OnceCell<path::Readings>,
    methods: OnceCell<Vec<&'a [u8]>>,
}

impl Match {
    fn of(certainly: bool, possibly: bool) -> Self {
        match (certainly, possibly) {
            (true, _) => Self::Yes,
            (_, true) => Self::Maybe,
            _ => Self::No,
        }
    }

    fn negated(self) -> Self {
        Self::of(self == Self::No, self == Self::Maybe)
    }
}

impl Scope {
    pub(crate) fn test(&self, subject: &Subject<'_>) -> Match {
        match (self.when.test(subject), &self.unless) {
            (Match::No, _) => Match::No,
            (result, None) => result,
            (result, Some(unless)) => result.min(unless.test(subject).negated()),
        }
    }
}

impl Condition {
    /// The tests that ask the host come last.
    fn test(&self, subject: &Subject<'_>) -> Match {
        let tests: [fn(&Self, &Subject<'_>) -> Option<Match>; 8] = [
            Self::test_anomaly,
            Self::test_reputation,
            Self::test_method,
            Self::test_path,
            Self::test_host,
            Self::test_fields,
            Self::test_client,
            Self::test_tag,
        ];
        let mut result = Match::Yes;
        for test in tests {
            result = result.min(test(self, subject).unwrap_or(Match::Yes));
            if result == Match::No {
                break;
            }
        }
        result
    }

    fn test_anomaly(&self, subject: &Subject<'_>) -> Option<Match> {
        let (limit, anomaly) = (self.anomaly_above?, subject.request.anomaly.as_ref());
        Some(Match::of(
            anomaly.is_some_and(|own| own.score > limit),
            false,
        ))
    }

    fn test_reputation(&self, subject: &Subject<'_>) -> Option<Match> {
        let limit = self.reputation_above?;
        let score = subject.request.header(SCORE_HEADER);
        let score = score.and_then(|text| str::from_utf8(text).ok()?.parse::<u32>().ok());
        Some(Match::of(score > Some(limit), false))
    }

    fn test_method(&self, subject: &Subject<'_>) -> Option<Match> {
        self.methods.first()?;
        let sent = subject.methods.get_or_init(|| methods(subject.request));
        let is_listed = |method: &&[u8]| {
            let is = |name: &str| method.eq_ignore_ascii_case(name.as_bytes());
            (self.methods.iter()).any(|own| is(own) || (own == "GET" && is("HEAD")))
        };
        Some(Match::of(
            sent.iter().all(is_listed),
            sent.iter().any(is_listed),
        ))
    }

    fn test_path(&self, subject: &Subject<'_>) -> Option<Match> {
        self.paths.first()?;
        let readings = (subject.path).get_or_init(|| path::Readings::of(subject.request.path()));
        Some(readings.test(&self.paths))
    }

    fn test_host(&self, subject: &Subject<'_>) -> Option<Match> {
        self.hosts.first()?;
        let authority = subject.request.header("host").unwrap_or_default();
        Some(match HostPattern::name_in(authority) {
            Some(name) => Match::of(self.hosts.iter().any(|own| glob(own, &name)), false),
            None => Match::Maybe,
        })
    }

    fn test_fields(&self, subject: &Subject<'_>) -> Option<Match> {
        (self.fields.iter().map(|own| own.test(subject.request))).min()
    }

    fn test_client(&self, subject: &Subject<'_>) -> Option<Match> {
        self.clients.first()?;
        let client = subject.host.client().map(|from| from.ip().to_canonical());
        let is_listed = client.is_some_and(|ip| self.clients.iter().any(|own| own.contains(&ip)));
        Some(Match::of(is_listed, false))
    }

    fn test_tag(&self, subject: &Subject<'_>) -> Option<Match> {
        self.tags.first()?;
        let is_listed =
            |tag: &[u8]| (self.tags.iter()).any(|own| tag.eq_ignore_ascii_case(own.as_bytes()));
        let tags = subject.host.origin_tags();
        Some(Match::of(tags.split(|&b| b == b',').any(is_listed), false))
    }
}

impl<'a> Subject<'a> {
    pub fn new(request: &'a Request, host: &'a dyn Host) -> Self {
        Self {
            request,
            host,
            path: OnceCell::new(),
            methods: OnceCell::new(),
        }
    }
}

/// The request's method, and each that it asks to be taken for.
fn methods(request: &Request) -> Vec<&[u8]> {
    let overrides = request.fields().iter().filter(|field| match field.place {
        Place::Header => {
            (METHOD_HEADERS.iter()).any(|header| is_spelling_of(header, request.name(field)))
        }
        Place::Query | Place::Form | Place::Json => {
            is_spelling_of("_method", split_once(request.name(field), 0).0)
        }
        _ => false,
    });
    // Some servers also end a parameter at `;`.
    let query = split_once(request.target(), b'?').1;
    let pairs = (query.contains(&b';').then_some(query).into_iter())
        .flat_map(|query| query.split(|byte| b"&;".contains(byte)))
        .map(|pair| split_once(pair, b'='));
    let hidden = pairs.filter(|(name, _)| is_spelling_of("_method", name));
    let values = (overrides.map(|field| request.value(field))).chain(hidden.map(|pair| pair.1));
    let named = values.flat_map(|value| value.split(|&b| b == b','));
    let mut methods = Vec::from_iter(named.map(<[u8]>::trim_ascii).filter(|m| !m.is_empty()));
    methods.push(request.method());
    methods
}

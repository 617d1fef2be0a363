//! Walks the route table that Envoy would get, so that its refusals need no second description.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use envoy_types::pb::envoy::config::route::v3::header_matcher::HeaderMatchSpecifier;
use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::route_match::PathSpecifier;
use envoy_types::pb::envoy::config::route::v3::{self as envoy, HeaderMatcher, RouteConfiguration};
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use regex_automata::meta::Regex;
use regex_automata::util::syntax;

use super::NormalizedRequest;

pub(super) struct Table {
    /// By domain: a name, `*.` and a suffix, or `*`.
    hosts: BTreeMap<String, Vec<Entry>>,
}

pub(super) struct Entry {
    pub name: String,
    /// The status, if Envoy answers by itself.
    pub answer: Option<u16>,
    path: Test,
    headers: Vec<HeaderTest>,
}

struct HeaderTest {
    name: String,
    test: Test,
    is_inverted: bool,
    missing_is_empty: bool,
}

enum Test {
    Present,
    Equals(String),
    /// The rest are in any letter case.
    Is(String),
    Begins(String),
    Below(String),
    Matches(Regex),
}

/// Many hosts have the same expressions.
#[derive(Default)]
struct Expressions(BTreeMap<String, Regex>);

impl Table {
    pub fn new(table: &RouteConfiguration) -> anyhow::Result<Self> {
        let (mut hosts, mut expressions) = (BTreeMap::new(), Expressions::default());
        for host in &table.virtual_hosts {
            let entries = host.routes.iter().map(|route| expressions.entry(route));
            hosts.insert(host.name.clone(), entries.collect::<Result<_, _>>()?);
        }
        Ok(Self { hosts })
    }

    pub fn find(&self, normalized: &NormalizedRequest) -> Option<&Entry> {
        let host = String::from_utf8_lossy(normalized.host()).to_ascii_lowercase();
        let name = match host.rsplit_once(':') {
            Some((name, port)) if !port.contains(']') => name,
            _ => &host,
        };
        let mut suffixes = name
            .match_indices('.')
            .map(|(dot, _)| format!("*{}", &name[dot..]));
        let entries = (self.hosts.get(name))
            .or_else(|| suffixes.find_map(|suffix| self.hosts.get(&suffix)))
            .or_else(|| self.hosts.get("*"))?;
        let path = normalized.path();
        entries.iter().find(|entry| {
            entry.path.holds(path) && entry.headers.iter().all(|header| header.holds(normalized))
        })
    }
}

impl Expressions {
    fn entry(&mut self, route: &envoy::Route) -> anyhow::Result<Entry> {
        let matcher = route.r#match.as_ref().context("a route has no matcher")?;
        let path = match matcher.path_specifier.clone() {
            Some(PathSpecifier::Prefix(prefix)) => Test::Begins(prefix),
            Some(PathSpecifier::Path(path)) => Test::Is(path),
            Some(PathSpecifier::PathSeparatedPrefix(prefix)) => Test::Below(prefix),
            Some(PathSpecifier::SafeRegex(regex)) => self.test(&regex.regex)?,
            other => bail!("cannot follow the matcher {other:?}"),
        };
        let headers = matcher.headers.iter().map(|header| self.header(header));
        let mut headers: Vec<_> = headers.collect::<Result<_, _>>()?;
        headers.extend(matcher.grpc.map(|_| HeaderTest {
            name: "content-type".to_owned(),
            test: Test::Begins("application/grpc".to_owned()),
            is_inverted: false,
            missing_is_empty: false,
        }));
        let answer = match &route.action {
            Some(Action::DirectResponse(response)) => Some(response.status as u16),
            // A route of the file has a path in its name.
            Some(Action::Redirect(_)) if !route.name.contains('/') => Some(308),
            _ => None,
        };
        Ok(Entry {
            name: route.name.clone(),
            answer,
            path,
            headers,
        })
    }

    fn header(&mut self, matcher: &HeaderMatcher) -> anyhow::Result<HeaderTest> {
        let test = match matcher.header_match_specifier.clone() {
            None | Some(HeaderMatchSpecifier::PresentMatch(true)) => Test::Present,
            Some(HeaderMatchSpecifier::StringMatch(text)) => match text.match_pattern {
                Some(MatchPattern::Exact(exact)) if text.ignore_case => Test::Is(exact),
                Some(MatchPattern::Exact(exact)) => Test::Equals(exact),
                Some(MatchPattern::Prefix(prefix)) => Test::Begins(prefix),
                Some(MatchPattern::SafeRegex(regex)) => self.test(&regex.regex)?,
                other => bail!("cannot follow the matcher {other:?}"),
            },
            other => bail!("cannot follow the matcher {other:?}"),
        };
        Ok(HeaderTest {
            name: matcher.name.clone(),
            test,
            is_inverted: matcher.invert_match,
            missing_is_empty: matcher.treat_missing_header_as_empty,
        })
    }

    fn test(&mut self, expression: &str) -> anyhow::Result<Test> {
        if !self.0.contains_key(expression) {
            self.0.insert(expression.to_owned(), whole(expression)?);
        }
        Ok(Test::Matches(self.0[expression].clone()))
    }
}

/// An RE2 expression, which must match all of its input.
pub(super) fn whole(expression: &str) -> anyhow::Result<Regex> {
    let expression = format!("^(?:{})$", expression.replace(r"\C", "(?s:.)"));
    let mut builder = Regex::builder();
    builder.syntax(syntax::Config::new().unicode(false).utf8(false));
    builder.configure(Regex::config().utf8_empty(false).nfa_size_limit(None));
    Ok(builder.build(&expression)?)
}

impl HeaderTest {
    fn holds(&self, normalized: &NormalizedRequest) -> bool {
        match normalized
            .header(&self.name)
            .or(self.missing_is_empty.then_some(b""))
        {
            Some(value) => self.test.holds(value) != self.is_inverted,
            None => matches!(self.test, Test::Present) && self.is_inverted,
        }
    }
}

impl Test {
    fn holds(&self, text: &[u8]) -> bool {
        let after = |prefix: &String| {
            let (start, rest) = text.split_at_checked(prefix.len())?;
            start
                .eq_ignore_ascii_case(prefix.as_bytes())
                .then_some(rest)
        };
        match self {
            Self::Present => true,
            Self::Equals(exact) => text == exact.as_bytes(),
            Self::Is(whole) => matches!(after(whole), Some([])),
            Self::Begins(prefix) => after(prefix).is_some(),
            Self::Below(prefix) => matches!(after(prefix), Some([] | [b'/', ..])),
            Self::Matches(regex) => regex.is_match(text),
        }
    }
}

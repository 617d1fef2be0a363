//! Rules about headers that the filter does not get as they were sent.

use redan_engine::seclang::{Key, Link, Operator, Rule, Side, Source, Target, Value, Variable};

use super::Compiler;
use super::words::RuleWords;
use crate::Problem;

/// Every Envoy takes these out of a request before the first filter.
const REMOVED: [&str; 4] = ["connection", "keep-alive", "proxy-connection", "expect"];

/// Request headers whose repeated lines Envoy joins, of those that clients send.
#[rustfmt::skip]
pub const JOINED_HEADERS: [&str; 29] = [
    "accept", "accept-encoding", "access-control-request-headers", "access-control-request-method",
    "authentication", "authorization", "cache-control", "cdn-loop", "connection",
    "content-encoding", "content-type", "expect", "grpc-accept-encoding", "grpc-timeout", "host",
    "if-match", "if-modified-since", "if-none-match", "if-range", "if-unmodified-since", "origin",
    "pragma", "referer", "user-agent", "via", "x-forwarded-for", "x-forwarded-host",
    "x-forwarded-port", "x-request-id",
];

/// A header that a rule names. Only the caller knows what its Envoy's configuration does to it.
#[derive(Clone, Debug)]
pub struct HeaderUse {
    /// In lower case.
    pub name: String,
    pub is_of_response: bool,
    /// The rule, with no message.
    pub place: Problem,
}

impl Compiler<'_> {
    pub(super) fn check_headers(&mut self, words: &RuleWords, rule: &Rule) {
        // The CRS's users cannot mend its rules, and the upstream gets these headers as the filter does.
        if rule.has_tag("OWASP_CRS") {
            return;
        }
        let place = &words.head.directive;
        for (link, target) in
            (rule.links.iter()).flat_map(|l| l.targets.iter().map(move |t| (l, t)))
        {
            let Some((name, is_of_response)) = self.header(link, target) else {
                continue;
            };
            let is_joined = JOINED_HEADERS.contains(&name.as_str());
            if !is_of_response && REMOVED.contains(&name.as_str()) {
                self.warn(place.problem(format!(
                    "Envoy removes the header {name} before the rules see it, and the upstream does not get it"
                )));
            } else if !is_of_response && is_joined && target.count && self.tells_two_from_one(link)
            {
                self.warn(place.problem(format!(
                    "Envoy joins the lines of {name} with a comma, so their count is never above 1; test the value instead"
                )));
            }
            self.header_uses.push(HeaderUse {
                name,
                is_of_response,
                place: place.problem(""),
            });
        }
    }

    fn header(&self, link: &Link, target: &Target) -> Option<(String, bool)> {
        let Variable::Table(sources, side) = &target.variable else {
            return None;
        };
        let is_of_response = match sources.as_slice() {
            [Source::Headers] => false,
            [Source::ResponseHeaders] => true,
            _ => return None,
        };
        let name = match (&target.key, side, self.operator_of(link)?) {
            (Key::Name(name), ..) => name.as_str(),
            (_, Side::Name, Operator::Text(_, text)) => str::from_utf8(text.constant()?).ok()?,
            _ => return None,
        };
        Some((name.to_ascii_lowercase(), is_of_response))
    }

    fn tells_two_from_one(&self, link: &Link) -> bool {
        let Some(operator) = self.operator_of(link) else {
            return false;
        };
        let operand = operator
            .operand()
            .map(|text| text.expand(64, |_| Value::Unset));
        let outcome = |count: u32| {
            operator.decide(
                count.to_string().as_bytes(),
                &operand.clone().unwrap_or_default(),
            )
        };
        (2..=100).any(|count| outcome(count) != outcome(1))
    }

    pub(super) fn operator_of(&self, link: &Link) -> Option<&Operator> {
        Some(&self.operators.get(link.operator as usize)?.operator)
    }
}

//! Compares what happened in a stage with what it expects.

use std::fmt::Write;

use serde::Deserialize;

use super::format::{Output, Pattern};
use crate::http1::Response;

/// How much of a log line or a body a failure shows.
const SHOWN_CHARS: usize = 300;

/// What came of one request.
pub struct Observed {
    pub response: Option<Response>,
    /// Why Envoy itself refused or dropped the request, if it did.
    pub envoy: Option<String>,
    pub matches: Vec<Match>,
}

/// An entry of an audit record's `matches`.
#[derive(Deserialize)]
pub struct Match {
    pub rule: String,
    pub category: String,
    pub field: String,
    pub detail: String,
    #[serde(default)]
    pub message: String,
}

impl Match {
    /// As ModSecurity's error log would have it.
    fn log_line(&self) -> String {
        let mut line = format!("ModSecurity: Warning. Matched at {}.", escape(&self.field));
        for (name, value) in [
            ("id", &self.rule),
            ("msg", &self.message),
            ("data", &self.detail),
            ("tag", &self.category),
        ] {
            let _ = write!(line, " [{name} \"{}\"]", escape(value));
        }
        line
    }
}

/// Keeps a request's text from ending a field or the line.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for byte in text.bytes() {
        match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => escaped.push(byte.into()),
            _ => drop(write!(escaped, "\\x{byte:02x}")),
        }
    }
    escaped
}

/// Empty if the stage passes. Otherwise each unmet expectation, then what happened.
pub fn stage(output: &Output, observed: &Observed) -> Vec<String> {
    let lines: Vec<_> = observed.matches.iter().map(Match::log_line).collect();
    let mut unmet = response(output, observed);
    unmet.extend(log(output, observed, &lines));
    if unmet.is_empty() {
        return unmet;
    }
    let mut complaints: Vec<_> = unmet.iter().map(|u| format!("expected {u}")).collect();
    complaints.push(summary(observed));
    if output.wanted_in_log().next().is_some() {
        complaints.extend(lines.iter().map(|line| format!("log: {}", cut(line))));
    }
    complaints
}

fn response(output: &Output, observed: &Observed) -> Vec<String> {
    let mut unmet = Vec::new();
    match (output.expect_error == Some(true), &observed.response) {
        (true, Some(_)) => unmet.push("no response".to_owned()),
        (false, None) => unmet.push("a response".to_owned()),
        _ => {}
    }
    let (statuses, response) = (&output.status.0, observed.response.as_ref());
    if !statuses.is_empty() && !response.is_some_and(|r| statuses.contains(&r.status)) {
        let statuses: Vec<_> = statuses.iter().map(u16::to_string).collect();
        unmet.push(format!("status {}", statuses.join(" or ")));
    }
    // The schema calls this a text, and go-ftw takes it as a pattern.
    let wanted = &output.response_contains;
    if !wanted.is_empty() {
        let bytes = response.map(Response::to_bytes).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let matches = |pattern: Pattern| pattern.regex.is_match(&bytes);
        if !text.contains(wanted) && !wanted.parse().is_ok_and(matches) {
            unmet.push(format!("`{wanted}` in the response {:?}", cut(&text)));
        }
    }
    unmet
}

fn log(output: &Output, observed: &Observed, lines: &[String]) -> Vec<String> {
    let (log, rules) = (&output.log, rules(observed));
    let mut unmet = Vec::new();
    for id in (log.expect_ids.iter()).filter(|id| !rules.contains(&id.as_str())) {
        unmet.push(format!("rule {id} to match"));
    }
    for (found, line) in observed.matches.iter().zip(lines) {
        let is_extra = output.isolated && !log.expect_ids.contains(&found.rule);
        if is_extra || log.no_expect_ids.contains(&found.rule) {
            unmet.push(format!("rule {} not to match: {}", found.rule, cut(line)));
        }
    }
    let matching = |pattern: &Pattern| lines.iter().find(|line| pattern.regex.is_match(line));
    for pattern in output.wanted_in_log().filter(|p| matching(p).is_none()) {
        unmet.push(format!("a log line that matches `{}`", pattern.source));
    }
    for pattern in output.unwanted_in_log() {
        if let Some(line) = matching(pattern) {
            let source = &pattern.source;
            unmet.push(format!("no log line to match `{source}`: {}", cut(line)));
        }
    }
    // That no rule matched proves nothing if none ran, unless the refusal is what is tested.
    let expects_refusal = !output.status.0.is_empty() || output.expect_error == Some(true);
    if unmet.is_empty() && output.checks_log() && observed.envoy.is_some() && !expects_refusal {
        unmet.push("the rules to see the whole exchange".to_owned());
    }
    unmet
}

fn rules(observed: &Observed) -> Vec<&str> {
    let mut rules: Vec<_> = observed.matches.iter().map(|m| m.rule.as_str()).collect();
    rules.dedup();
    rules
}

fn summary(observed: &Observed) -> String {
    let mut text = match &observed.response {
        Some(response) => format!("got status {}", response.status),
        None => "got no response".to_owned(),
    };
    if let Some(details) = &observed.envoy {
        text += &format!(" from Envoy ({details})");
    }
    match rules(observed).as_slice() {
        [] => text + "; no rule matched",
        rules => text + "; rules that matched: " + &rules.join(", "),
    }
}

fn cut(text: &str) -> String {
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

//! Splits Envoy's output: audit records and access log lines go to standard output, the rest to our own log.

use std::io::{BufRead, BufReader, PipeReader};
use std::sync::{Arc, Once};
use std::thread;

use redan_config::text::printable;
use redan_fleet::events::RecentEvents;

use crate::log_writer::LogWriter;

/// Level, logger, message.
pub const FORMAT: &str = "%l %n %v";

/// What Envoy warns of in the ordinary course of things.
const ROUTINE: [&str; 6] = [
    // The logger that counts requests has no spelling that every supported Envoy takes in silence.
    "access_loggers.stats.v3.Config",
    // Envoy 1.37 lacks the successor of this field.
    "CommonDirectionConfig.content_type",
    "Http1ProtocolOptions.allow_custom_methods",
    // Each release has its own, and all take the functions that we use.
    "Dynamic module ABI version",
    "shutting down admin due to child startup",
    "terminating parent process",
];

/// The thread ends when Envoy has ended. Envoy's workers block on their log, so it never waits.
pub fn relay(
    log: PipeReader,
    access_log: PipeReader,
    records: LogWriter,
    events: Option<Arc<RecentEvents>>,
) -> thread::JoinHandle<()> {
    let lines = |pipe| BufReader::new(pipe).split(b'\n').map_while(Result::ok);
    let output = records.clone();
    let access = thread::spawn(move || lines(access_log).for_each(|line| pass_on(line, &output)));
    thread::spawn(move || {
        for line in lines(log) {
            let line = String::from_utf8_lossy(&line);
            match audit_record(&line) {
                Some(record) => {
                    events.iter().for_each(|events| events.add(record));
                    pass_on(record.into(), &records);
                }
                None => forward(&line),
            }
        }
        _ = access.join();
    })
}

fn pass_on(mut line: Vec<u8>, records: &LogWriter) {
    static WARNED: Once = Once::new();
    line.push(b'\n');
    records.send(line);
    if records.dropped() > 0 {
        WARNED.call_once(|| {
            tracing::warn!(
                "standard output is not being read; dropping audit records and access log lines"
            );
        });
    }
}

pub fn audit_record(line: &str) -> Option<&str> {
    let prefixes = ["warning wasm wasm log", "warning dynamic_modules "];
    let (_plugin, message) =
        (prefixes.iter().find_map(|prefix| line.strip_prefix(prefix)))?.split_once(": ")?;
    message.starts_with(r#"{"event":"#).then_some(message)
}

/// After the cause of a failed login, Envoy quotes the query or the provider's tokens.
fn without_login_data(line: &str) -> &str {
    match line.split_once(" Cause: ") {
        Some((head, cause)) if head.contains(" oauth2 ") => {
            let quoted = cause.find(':').map_or(0, |colon| cause.len() - colon);
            &line[..line.len() - quoted]
        }
        _ => line,
    }
}

fn forward(line: &str) {
    match printable(without_login_data(line)).split_once(' ') {
        Some(("warning", message)) if ROUTINE.iter().any(|text| message.contains(text)) => {}
        Some(("warning", message)) => tracing::warn!(target: "envoy", "envoy: {message}"),
        Some(("error" | "critical", message)) => {
            tracing::error!(target: "envoy", "envoy: {message}")
        }
        _ if line.trim().is_empty() => {}
        _ => tracing::warn!(target: "envoy", "envoy: {}", printable(line)),
    }
}

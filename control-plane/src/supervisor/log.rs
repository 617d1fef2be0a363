//! Splits Envoy's output: audit records and access log lines go to standard output, the rest to our own log.

use std::io::{self, BufRead, BufReader, PipeReader, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;

use super::Supervised;
use crate::config::printable;

/// Level, logger, message.
pub const FORMAT: &str = "%l %n %v";

/// Lines that may wait for a slow reader. Envoy's workers block on their log, so beyond
/// this we drop and count records instead of stalling traffic.
const BACKLOG: usize = 16_384;

/// The thread ends when Envoy has ended and all is written.
pub fn relay(
    log: PipeReader,
    access_log: PipeReader,
    shared: Arc<Supervised>,
) -> thread::JoinHandle<()> {
    let (queue, records) = mpsc::sync_channel::<Vec<u8>>(BACKLOG);
    let (lines, counters) = (queue.clone(), shared.clone());
    thread::spawn(move || {
        for mut line in BufReader::new(access_log)
            .split(b'\n')
            .map_while(Result::ok)
        {
            line.push(b'\n');
            if lines.try_send(line).is_err() {
                count_drop(&counters);
            }
        }
    });
    let counters = shared.clone();
    thread::spawn(move || {
        for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);
            let Some(record) = audit_record(&line) else {
                forward(&line);
                continue;
            };
            if queue.try_send(format!("{record}\n").into()).is_err() {
                count_drop(&counters);
            }
        }
    });
    thread::spawn(move || {
        for record in records {
            if io::stdout().write_all(&record).is_err() {
                count_drop(&shared);
            }
        }
    })
}

fn count_drop(shared: &Supervised) {
    if shared.audit_dropped.fetch_add(1, Relaxed) == 0 {
        tracing::warn!(
            "standard output is not being read; dropping audit records and access log lines"
        );
    }
}

pub fn audit_record(line: &str) -> Option<&str> {
    let (_plugin, message) = line
        .strip_prefix("warning wasm wasm log")?
        .split_once(": ")?;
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
        // The logger that counts requests has no spelling that every supported Envoy takes in silence.
        Some(("warning", message)) if message.contains("access_loggers.stats.v3.Config") => {}
        Some(("warning", message)) => tracing::warn!(target: "envoy", "envoy: {message}"),
        Some(("error" | "critical", message)) => {
            tracing::error!(target: "envoy", "envoy: {message}")
        }
        _ if line.trim().is_empty() => {}
        _ => tracing::warn!(target: "envoy", "envoy: {}", printable(line)),
    }
}

//! Redan's own log, on standard error.

use std::{fmt, io};

use clap::{Args, ValueEnum};
use redan_config::text::ascii_json;
use serde_json::{Map, Value};
use time::OffsetDateTime;
use time::macros::format_description;
use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use crate::log_writer::LogWriter;

#[derive(Args)]
pub struct Logging {
    /// How the log on standard error is written
    #[arg(
        long,
        value_name = "FORMAT",
        env = "REDAN_LOG_FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    // A variable that is set to nothing counts as unset.
    #[value(alias = "")]
    Text,
    Json,
}

/// The caller drains the writer before the process ends.
pub fn start(format: LogFormat) -> LogWriter {
    let log_writer = LogWriter::new(io::stderr());
    let writer = log_writer.clone();
    let log = tracing_subscriber::fmt()
        .with_writer(move || writer.clone())
        .with_target(false)
        .log_internal_errors(false);
    match format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.event_format(JsonLine).init(),
    }
    log_writer
}

struct JsonLine;

impl<S, N> FormatEvent<S, N> for JsonLine
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let stamp = format_description!(
            "[year]-[month]-[day]T[hour]:[minute]:[second].[subsecond digits:6]Z"
        );
        let time = OffsetDateTime::now_utc()
            .format(stamp)
            .map_err(|_| fmt::Error)?;
        let about = event.metadata();
        let source = if about.target() == "envoy" {
            "envoy"
        } else {
            "redan"
        };
        let mut line = Map::new();
        line.insert("time".into(), time.into());
        line.insert("level".into(), about.level().as_str().to_lowercase().into());
        line.insert("source".into(), source.into());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            line.insert(field.name().into(), format!("{value:?}").into());
        });
        writeln!(out, "{}", ascii_json(&Value::from(line).to_string()))
    }
}

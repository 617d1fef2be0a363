//! Writing for people: colour where it is wanted, and no byte that could steer a terminal.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anstyle::{AnsiColor, Style};
use redan_config::text::ascii_json;

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

static HAS_PRINTED: AtomicBool = AtomicBool::new(false);

/// Prints painted text. The colours go if the output is no terminal, or under `NO_COLOR`.
pub fn show(text: &str) -> anyhow::Result<()> {
    print(anstream::stdout(), text.trim_end())
}

/// Prints a document for another program. Removing colours would also remove a DEL from it.
pub fn emit(document: &str) -> anyhow::Result<()> {
    print(io::stdout(), document)
}

/// Unlike `println!`, does not panic when the reader has left, as `head` does.
fn print(mut out: impl Write, text: &str) -> anyhow::Result<()> {
    HAS_PRINTED.store(true, Relaxed);
    match writeln!(out, "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Whether the command has put its result on standard output.
pub fn has_printed() -> bool {
    HAS_PRINTED.load(Relaxed)
}

/// Writes painted text to standard error, where a failure has nobody to be reported to.
pub fn tell(text: impl Display) {
    _ = writeln!(anstream::stderr(), "{text}");
}

pub fn warn(text: impl Display) {
    tell(format_args!("{} {text}", paint(DOUBTFUL, "warning:")));
}

pub fn show_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    emit(&ascii_json(&serde_json::to_string_pretty(value)?))
}

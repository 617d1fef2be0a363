//! Writing for people: colour where it is wanted, and no byte that could steer a terminal.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anstyle::{AnsiColor, Style};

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

/// One word for a POSIX shell, for commands that are printed to be pasted.
pub fn shell_word(text: &str) -> String {
    let text = crate::config::printable(text);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:".contains(c);
    match text.chars().all(is_plain) {
        true => text,
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

pub fn show_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    emit(&ascii_json(&serde_json::to_string_pretty(value)?))
}

/// Escapes all but ASCII, since JSON leaves some control characters bare.
pub fn ascii_json(json: &str) -> String {
    let mut text = String::new();
    for character in json.chars() {
        match character {
            ..='~' => text.push(character),
            _ => text.extend(
                (character.encode_utf16(&mut [0; 2]).iter()).map(|unit| format!("\\u{unit:04x}")),
            ),
        }
    }
    text
}

/// A client's bytes as printable ASCII, with the others as `\xNN`.
pub fn visible(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for &byte in bytes.as_ref() {
        match byte {
            b' '..=b'~' => text.push(byte.into()),
            _ => text += &format!("\\x{byte:02x}"),
        }
    }
    text
}

/// `1,234,567`
pub fn number(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", number(count / 1000), count % 1000),
    }
}

/// `1 request`, `2 requests`
pub fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        number(count),
        if count == 1 { "" } else { "s" }
    )
}

/// Rows with their columns aligned.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "));
        String::from_iter(cells).trim_end().to_owned()
    };
    Vec::from_iter(rows.iter().map(line)).join("\n")
}

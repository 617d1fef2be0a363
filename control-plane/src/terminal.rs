//! Writing for people: colour where it is wanted, and no byte that could steer a terminal.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Prints painted text. The colours go if the output is no terminal, or under `NO_COLOR`.
///
/// Unlike `println!`, does not panic when the reader has left, as `head` does.
pub fn show(text: &str) -> anyhow::Result<()> {
    match writeln!(anstream::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Prints JSON in which all but ASCII is escaped, since JSON leaves some control characters bare.
pub fn show_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    let mut text = String::new();
    for character in serde_json::to_string_pretty(value)?.chars() {
        match character {
            ..='~' => text.push(character),
            _ => text.extend(
                (character.encode_utf16(&mut [0; 2]).iter()).map(|unit| format!("\\u{unit:04x}")),
            ),
        }
    }
    show(&text)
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

//! Users' text and numbers, made fit for a log, a terminal or a shell.

/// Keeps the user's text from steering a terminal. One character stays one character.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Two digits for each byte, in lower case.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// One word for a POSIX shell, for commands that are printed to be pasted.
pub fn shell_word(text: &str) -> String {
    let text = printable(text);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:".contains(c);
    match text.chars().all(is_plain) {
        true => text,
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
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

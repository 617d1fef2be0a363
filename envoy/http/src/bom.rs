//! The UTF-8 byte-order mark, which some editors and clients put before a text.

pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

pub fn str_without_bom(text: &str) -> &str {
    let mark = text.len() - without_bom(text.as_bytes()).len();
    text.get(mark..).unwrap_or(text)
}

//! Keeps secrets out of audit records. When in doubt, it masks.

pub(crate) const MASK: &str = "***";

/// A longer value is not searched for secrets, but masked.
pub(crate) const MAX_CHECKED_LEN: usize = 4096;

/// Parts of names under which secrets travel.
const SENSITIVE: [&str; 24] = [
    "pass",
    "pwd",
    "secret",
    "token",
    "key",
    "auth",
    "cookie",
    "session",
    "sid",
    "credential",
    "bearer",
    "jwt",
    "signature",
    "csrf",
    "xsrf",
    "otp",
    "pin",
    "code",
    "card",
    "cvv",
    "cvc",
    "ssn",
    "iban",
    "private",
];

/// Whether text of the field with this label and value may be logged.
pub(crate) fn may_quote(label: &str, value: &[u8]) -> bool {
    let label = label.to_ascii_lowercase();
    // Text without names may hold anything, and so may a header that we do not know.
    let is_named = match label.split_once(':') {
        Some(("header", name)) => {
            matches!(name, "user-agent" | "referer" | "host" | "range")
                || name.starts_with("accept")
                || name.starts_with("content-")
        }
        Some((_, name)) => is_plain_name(name.as_bytes()) && !name.ends_with("pw"),
        None => label == "path",
    };
    is_named
        && value.len() <= MAX_CHECKED_LEN
        && !SENSITIVE.iter().any(|word| label.contains(word))
        && !names_a_secret(value)
}

/// Whether `name` is one that a program would give a field.
pub(crate) fn is_plain_name(name: &[u8]) -> bool {
    let is_plain = |byte: &u8| matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-' | b'.' | b'[' | b']' | b'$' | b':' | b'@' | 0x80..);
    name.iter().all(is_plain)
}

/// A field's label for the log. Any other name may be data that was sent without one.
pub(crate) fn label(label: &str) -> String {
    match label.split_once(':') {
        Some((prefix, name)) if !is_plain_name(name.as_bytes()) => {
            // The keys that lead to an odd one are names all the same.
            let steps = name.split_inclusive('.').filter(|_| prefix == "json");
            let plain = String::from_iter(steps.take_while(|step| is_plain_name(step.as_bytes())));
            format!("{prefix}:{}{MASK}", tokens(plain.as_bytes(), 200))
        }
        _ => tokens(label.as_bytes(), 200),
    }
}

/// Whether a value has fields of its own, such as `token=…` or `"password":…`, one of them secret.
fn names_a_secret(value: &[u8]) -> bool {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let mut pieces = value.split(|byte| b"=:%".contains(byte));
    pieces.next_back();
    pieces.any(|before| {
        let words = before.rsplit(|byte| !is_word(byte));
        let name = words
            .take(4)
            .find(|word| !word.is_empty())
            .unwrap_or_default();
        let name = String::from_utf8_lossy(name).to_ascii_lowercase();
        SENSITIVE.iter().any(|word| name.contains(word))
    })
}

/// Turns client bytes into at most `limit` characters, without the runs that look like tokens,
/// keys or card numbers, and without the credentials of a URL.
pub(crate) fn tokens(text: &[u8], limit: usize) -> String {
    let text = String::from_utf8_lossy(text.get(..limit * 4).unwrap_or(text));
    let text = match text
        .split_once("://")
        .and_then(|(s, rest)| Some((s, rest.rsplit_once('@')?)))
    {
        Some((scheme, (_, host))) => format!("{scheme}://{MASK}@{host}"),
        None => text.into_owned(),
    };
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let mut masked = String::new();
    for piece in text.split_inclusive(|c| !is_word(c)) {
        let word = piece.trim_end_matches(|c| !is_word(c));
        let digits = word.bytes().filter(u8::is_ascii_digit).count();
        let capitals = word.bytes().filter(u8::is_ascii_uppercase).count();
        let is_token = (word.len() >= 12 && digits >= 2) || (word.len() >= 20 && capitals >= 5);
        masked.push_str(if is_token { MASK } else { word });
        masked.push_str(piece.get(word.len()..).unwrap_or_default());
    }
    masked.chars().take(limit).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secret_fields_are_not_quoted() {
        for label in [
            "json:user.Password",
            "cookie:theme",
            "header:x-custom",
            "body",
            "form:pw",
        ] {
            assert!(!may_quote(label, b"x"), "{label}");
        }
        assert!(!may_quote("query:next", b"/login?api_key=abc"));
        assert!(!may_quote("form:data", br#"{"password": "abc"}"#));
        assert!(may_quote("query:file", b"../../etc/passwd"));
    }

    #[test]
    fn token_like_runs_are_masked() {
        assert_eq!(
            tokens(b"/reset/8f14e45fceea167a/page-2", 99),
            "/reset/***/page-2"
        );
        assert_eq!(tokens(b"ftp://me:hunter2@host/", 99), "ftp://***@host/");
        assert_eq!(tokens("ééé".as_bytes(), 2), "éé");
    }
}

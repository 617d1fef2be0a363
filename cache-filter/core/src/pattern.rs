//! The names in a profile's key and bypass rules.

/// Ignores case. One `*` in a pattern stands for any text.
pub(crate) fn matches(patterns: &[String], name: &[u8]) -> bool {
    matches_by(<[u8]>::eq_ignore_ascii_case, patterns, name)
}

/// Also takes a name that some server reads as one that matches.
pub(crate) fn resembles(patterns: &[String], name: &[u8]) -> bool {
    matches_by(is_alike, patterns, name)
}

/// CGI and its heirs read `-` as `_` in headers, and PHP reads `.` so in cookies and parameters.
pub(crate) fn is_alike(a: &[u8], b: &[u8]) -> bool {
    let fold = |&byte: &u8| match byte {
        b'-' | b'.' => b'_',
        _ => byte.to_ascii_lowercase(),
    };
    a.len() == b.len() && a.iter().map(fold).eq(b.iter().map(fold))
}

fn matches_by(equal: fn(&[u8], &[u8]) -> bool, patterns: &[String], name: &[u8]) -> bool {
    // Most names differ from most patterns at once.
    let may_match = |pattern: &&String| match (pattern.as_bytes().first(), name.first()) {
        (Some(own), Some(first)) if own.is_ascii_alphanumeric() => own.eq_ignore_ascii_case(first),
        _ => true,
    };
    patterns
        .iter()
        .filter(may_match)
        .any(|pattern| match pattern.split_once('*') {
            None => equal(name, pattern.as_bytes()),
            Some((start, end)) => name.split_at_checked(start.len()).is_some_and(|(a, rest)| {
                let b = rest.get(rest.len().saturating_sub(end.len())..);
                equal(a, start.as_bytes()) && b.is_some_and(|b| equal(b, end.as_bytes()))
            }),
        })
}

/// Whether `name=value` has such a name. Some servers also start a new pair at one of
/// `separators`, so a name behind those counts too.
pub(crate) fn matches_pair(patterns: &[String], pair: &[u8], separators: &[u8]) -> bool {
    let mut pairs = pair.split(|byte| separators.contains(byte));
    pairs.any(|pair| resembles(patterns, before(b"=", pair)))
}

pub(crate) fn before<'a>(delimiters: &[u8], text: &'a [u8]) -> &'a [u8] {
    let mut parts = text.split(|byte| delimiters.contains(byte));
    parts.next().unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, name, expected) in [
            ("utm_*", "UTM_source", true),
            ("utm_*", "utm_", true),
            ("utm_*", "utm", false),
            ("*.php", "/a.php", true),
            ("ab*ba", "aba", false),
            ("id", "id2", false),
        ] {
            assert_eq!(
                matches(&[pattern.into()], name.as_bytes()),
                expected,
                "{name}"
            );
        }
    }
}

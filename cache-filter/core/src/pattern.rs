//! The names in a profile's key and bypass rules.

/// Ignores case. One `*` in a pattern stands for any text.
pub(crate) fn matches(patterns: &[String], name: &[u8]) -> bool {
    patterns
        .iter()
        .any(|pattern| match pattern.split_once('*') {
            None => name.eq_ignore_ascii_case(pattern.as_bytes()),
            Some((start, end)) => name.split_at_checked(start.len()).is_some_and(|(a, rest)| {
                let b = rest.get(rest.len().saturating_sub(end.len())..);
                a.eq_ignore_ascii_case(start.as_bytes())
                    && b.is_some_and(|b| b.eq_ignore_ascii_case(end.as_bytes()))
            }),
        })
}

/// Whether `name=value` has such a name. Some servers also start a new pair at one of
/// `separators`, so a name behind those counts too.
pub(crate) fn matches_pair(patterns: &[String], pair: &[u8], separators: &[u8]) -> bool {
    let mut pairs = pair.split(|byte| separators.contains(byte));
    pairs.any(|pair| matches(patterns, before(b"=", pair)))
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

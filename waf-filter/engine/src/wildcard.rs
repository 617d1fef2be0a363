//! Patterns with `*`.

/// Matches `text` against a pattern in which `*` stands for any run of characters.
pub fn glob(pattern: &str, text: &str) -> bool {
    let Some((first, tail)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let inside = text
        .strip_prefix(first)
        .and_then(|rest| rest.strip_suffix(last));
    let find_all = |inside| {
        let mut parts = middle.split('*');
        parts.try_fold(inside, |rest: &str, part| Some(rest.split_once(part)?.1))
    };
    inside.and_then(find_all).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_run() {
        assert!(glob("a*c*e", "abcde") && glob("*", "") && glob("a*", "a"));
        assert!(!glob("a*a", "a") && !glob("a*c*e", "abde") && !glob("a", "ab"));
    }
}

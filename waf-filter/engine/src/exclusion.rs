//! Exclusions: rules that are off for some fields and paths.

use serde::{Deserialize, Serialize};

/// An empty list stands for all.
#[derive(Debug, Serialize, Deserialize)]
pub struct Exclusion {
    /// Ids and categories.
    pub rules: Vec<String>,
    /// Globs over labels such as `query:q`, in lower case. Without a prefix, a glob names a query,
    /// form, JSON or XML field by its path or its last step.
    pub fields: Vec<String>,
    pub paths: Vec<PathPattern>,
}

/// A path as routes write it, split at its slashes.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathPattern(pub Vec<Segment>);

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Segment {
    Literal(String),
    /// `{name}`
    One,
    /// `{*name}`
    Rest,
}

impl Exclusion {
    pub(crate) fn applies_to_path(&self, path: &[u8]) -> bool {
        self.paths.is_empty() || (is_plain(path) && self.paths.iter().any(|p| p.matches(path)))
    }

    pub(crate) fn covers_rule(&self, id: &str, category: &str) -> bool {
        self.rules.is_empty() || self.rules.iter().any(|rule| rule == id || rule == category)
    }

    pub(crate) fn covers_field(&self, label: &str) -> bool {
        let label = label.to_ascii_lowercase();
        let (prefix, path) = label.split_once(':').unwrap_or((&label, ""));
        let is_argument = matches!(prefix, "query" | "form" | "json" | "xml");
        let last = path
            .rsplit('.')
            .find(|step| !step.bytes().all(|b| b.is_ascii_digit()));
        let is_tree = matches!(prefix, "json" | "xml");
        self.fields.is_empty()
            || self
                .fields
                .iter()
                .any(|field| match field.strip_prefix("args:") {
                    None => glob(field, &label),
                    Some(name) => {
                        is_argument
                            && (glob(name, path)
                                || (is_tree && last.is_some_and(|l| glob(name, l))))
                    }
                })
    }
}

impl PathPattern {
    fn matches(&self, path: &[u8]) -> bool {
        let mut steps = path.split(|&byte| byte == b'/').skip(1);
        for segment in &self.0 {
            match (segment, steps.next()) {
                (Segment::Rest, _) => return true,
                (Segment::One, Some([_, ..])) => {}
                (Segment::Literal(name), Some(step)) if name.as_bytes() == step => {}
                _ => return false,
            }
        }
        matches!((steps.next(), steps.next()), (None | Some([]), None))
    }
}

/// Whether every server takes a path for what it looks like. Any other spelling gets no
/// exclusion, so `/public/..;/admin` cannot borrow those of `/public`.
pub fn is_plain(path: &[u8]) -> bool {
    let has = |needle: &[u8]| {
        path.windows(needle.len())
            .any(|w| w.eq_ignore_ascii_case(needle))
    };
    let doubtful: [&[u8]; 8] = [b"/..", b"/./", b"//", b"\\", b"%2e", b"%2f", b"%5c", b"%25"];
    !doubtful.into_iter().any(has)
}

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

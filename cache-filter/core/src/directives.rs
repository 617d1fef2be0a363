//! `Cache-Control`, in requests and responses (RFC 9111, 5.2).

use std::time::Duration;

use crate::fields::{self, Fields};

/// Where directives are doubtful or in conflict, the reading that caches least wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Directives {
    pub no_store: bool,
    /// With or without a list of fields.
    pub no_cache: bool,
    /// With or without a list of fields.
    pub private: bool,
    pub only_if_cached: bool,
    pub max_age: Option<Duration>,
    pub s_maxage: Option<Duration>,
    pub min_fresh: Option<Duration>,
}

impl Directives {
    pub fn parse(headers: Fields<'_>) -> Self {
        let mut found = Self::default();
        for line in headers.all("cache-control") {
            let mut quoted = false;
            // Some origins separate directives with semicolons.
            for member in line.split(|b| b",;".contains(b)) {
                found.add(member, quoted);
                quoted ^= unescaped_quotes(member) % 2 == 1;
            }
        }
        if !headers.has("cache-control") {
            found.no_cache = headers.lists("pragma", "no-cache");
        }
        found
    }

    fn add(&mut self, member: &[u8], quoted: bool) {
        let mut parts = member.splitn(2, |&b| b == b'=').map(<[u8]>::trim_ascii);
        let (name, argument) = (parts.next().unwrap_or_default(), parts.next());
        let is = |directive: &str| name.eq_ignore_ascii_case(directive.as_bytes());
        self.no_store |= is("no-store");
        self.no_cache |= is("no-cache");
        self.private |= is("private");
        // Text inside another directive's argument may forbid caching, but never allow it.
        if quoted {
            return;
        }
        self.only_if_cached |= is("only-if-cached");
        let span = argument.map(unquote).and_then(fields::seconds);
        let span = span.unwrap_or_default();
        let shortest = |old: Option<Duration>| Some(old.map_or(span, |old| old.min(span)));
        if is("max-age") {
            self.max_age = shortest(self.max_age);
        } else if is("s-maxage") {
            self.s_maxage = shortest(self.s_maxage);
        } else if is("min-fresh") {
            self.min_fresh = self.min_fresh.max(Some(span));
        }
    }
}

fn unquote(text: &[u8]) -> &[u8] {
    match text {
        [b'"', inner @ .., b'"'] => inner,
        _ => text,
    }
}

fn unescaped_quotes(text: &[u8]) -> usize {
    let mut escaped = false;
    let is_quote = |&&byte: &&u8| {
        let quote = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        quote
    };
    text.iter().filter(is_quote).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(value: &str) -> Directives {
        Directives::parse(Fields(&[(b"cache-control", value.as_bytes())]))
    }

    #[test]
    fn a_doubtful_max_age_is_read_as_the_shortest() {
        for (value, seconds) in [
            ("max-age=60", Some(60)),
            ("public ,\tMAX-AGE=060", Some(60)),
            ("max-age=\"60\"", Some(60)),
            ("max-age=60, max-age=5", Some(5)),
            ("max-age=99999999999999999999999", Some(1 << 31)),
            ("max-age=-1", Some(0)),
            ("max-age=1.5", Some(0)),
            ("max-age", Some(0)),
            ("x-max-age=60", None),
            ("x=\"a, max-age=60, b\"", None),
            (r#"x="a\", max-age=60, b", max-age=70"#, Some(70)),
        ] {
            let max_age = parse(value).max_age.map(|span| span.as_secs());
            assert_eq!(max_age, seconds, "{value}");
        }
    }

    #[test]
    fn no_spelling_hides_private() {
        for value in [
            "Private",
            "max-age=60,private",
            "max-age=60; private",
            "private=\"a, b\"",
            "x=\"unclosed, private",
        ] {
            assert!(parse(value).private, "{value}");
        }
        assert!(!parse("not-private").private);
    }

    #[test]
    fn pragma_counts_only_without_cache_control() {
        let no_cache = |lines| Directives::parse(Fields(&fields::parse(lines))).no_cache;
        assert!(no_cache("pragma: No-Cache"));
        assert!(!no_cache("pragma: no-cache\ncache-control: max-age=5"));
    }
}

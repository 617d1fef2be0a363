//! `Cache-Control`, in requests and responses (RFC 9111, 5.2).

use std::time::Duration;

use redan_http::fields::{self, Fields};
use sfv::{BareItem, Dictionary, ListEntry, Parser};

/// Where directives are doubtful or in conflict, the reading that caches least wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Directives {
    pub no_store: bool,
    /// With or without a list of fields.
    pub no_cache: bool,
    /// With or without a list of fields.
    pub private: bool,
    pub public: bool,
    pub must_revalidate: bool,
    pub proxy_revalidate: bool,
    pub must_understand: bool,
    pub only_if_cached: bool,
    pub max_age: Option<Duration>,
    pub s_maxage: Option<Duration>,
    pub min_fresh: Option<Duration>,
    pub max_stale: Option<Duration>,
    pub stale_while_revalidate: Option<Duration>,
    pub stale_if_error: Option<Duration>,
    /// They come from a header for gateways, beside which `Expires` does not count.
    pub targeted: bool,
}

impl Directives {
    /// `Cache-Control`, or else `Pragma`.
    pub fn parse(headers: Fields<'_>) -> Self {
        let mut found = Self::default();
        found.read(headers.all("cache-control"));
        if !headers.has("cache-control") {
            found.no_cache = headers.lists("pragma", "no-cache");
        }
        found
    }

    /// Those that are meant for a gateway, of all that a response has.
    pub fn of_response(response: Fields<'_>) -> Self {
        if let Some(found) = targeted(response) {
            return found;
        }
        let mut found = Self::parse(response);
        // A malformed `CDN-Cache-Control` can still forbid.
        let mut malformed = Self::default();
        malformed.read(response.all("cdn-cache-control"));
        found.no_store |= malformed.no_store;
        found.private |= malformed.private;
        found
    }

    fn read<'a>(&mut self, lines: impl Iterator<Item = &'a [u8]>) {
        for line in lines {
            let mut quoted = false;
            // Some origins separate directives with semicolons.
            for member in line.to_ascii_lowercase().split(|b| b",;".contains(b)) {
                self.add(member, quoted);
                quoted ^= unescaped_quotes(member) % 2 == 1;
            }
        }
    }

    fn add(&mut self, member: &[u8], quoted: bool) {
        let mut parts = member.splitn(2, |&b| b == b'=').map(<[u8]>::trim_ascii);
        let (name, argument) = (parts.next().unwrap_or_default(), parts.next());
        self.forbid(name);
        // Text inside another directive's argument may forbid caching, but never allow it.
        if quoted {
            return;
        }
        self.allow(name);
        let new = match argument {
            None if name == b"max-stale" => Duration::MAX,
            _ => (argument.map(unquote).and_then(fields::seconds)).unwrap_or_default(),
        };
        if name == b"min-fresh" {
            self.min_fresh = self.min_fresh.max(Some(new));
        } else if let Some(span) = self.span(name) {
            *span = Some(span.map_or(new, |old| old.min(new)));
        }
    }

    fn forbid(&mut self, name: &[u8]) {
        *match name {
            b"no-store" => &mut self.no_store,
            b"no-cache" => &mut self.no_cache,
            b"private" => &mut self.private,
            b"must-revalidate" => &mut self.must_revalidate,
            b"proxy-revalidate" => &mut self.proxy_revalidate,
            _ => return,
        } = true;
    }

    fn allow(&mut self, name: &[u8]) {
        *match name {
            b"public" => &mut self.public,
            b"must-understand" => &mut self.must_understand,
            b"only-if-cached" => &mut self.only_if_cached,
            _ => return,
        } = true;
    }

    /// Where a directive that permits something for some seconds is kept.
    fn span(&mut self, name: &[u8]) -> Option<&mut Option<Duration>> {
        Some(match name {
            b"max-age" => &mut self.max_age,
            b"s-maxage" => &mut self.s_maxage,
            b"max-stale" => &mut self.max_stale,
            b"stale-while-revalidate" => &mut self.stale_while_revalidate,
            b"stale-if-error" => &mut self.stale_if_error,
            _ => return None,
        })
    }

    /// Whether a response may be shared although its request had `Authorization` (RFC 9111, 3.5).
    pub fn overrides_authorization(&self) -> bool {
        self.public || self.must_revalidate || self.s_maxage.is_some()
    }
}

/// `CDN-Cache-Control` (RFC 9213): directives for gateways like this one, and not for browsers.
/// `None` if it is absent, empty or malformed.
fn targeted(response: Fields<'_>) -> Option<Directives> {
    response.first("cdn-cache-control")?;
    let lines: Vec<_> = response.all("cdn-cache-control").collect();
    let members: Dictionary = Parser::new(&lines.join(&b',')).parse().ok()?;
    let mut found = Directives {
        targeted: true,
        ..Directives::default()
    };
    for (name, member) in &members {
        let value = match member {
            ListEntry::Item(item) => Some(&item.bare_item),
            ListEntry::InnerList(_) => None,
        };
        let name = name.as_str().as_bytes();
        if let Some(span) = found.span(name) {
            let seconds = u64::try_from(i64::from(value?.as_integer()?)).ok()?;
            *span = Some(Duration::from_secs(seconds.min(1 << 31)));
        } else if value != Some(&BareItem::Boolean(false)) {
            found.forbid(name);
            found.allow(name);
        }
    }
    (!members.is_empty()).then_some(found)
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

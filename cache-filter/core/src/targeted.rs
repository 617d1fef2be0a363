//! Directives that an origin addresses to gateways like this one, and not to browsers.

use std::time::Duration;

use sfv::{BareItem, Dictionary, ListEntry, Parser};

use crate::directives::Directives;
use crate::fields::{self, Fields};
use crate::pattern::before;

/// The name under which `Surrogate-Control` can address us.
const DEVICE: &[u8] = b"redan";

/// `CDN-Cache-Control` (RFC 9213), unless it is absent, empty or malformed.
pub(crate) fn cdn(response: Fields<'_>) -> Option<Directives> {
    response.first("cdn-cache-control")?;
    let lines: Vec<_> = response.all("cdn-cache-control").collect();
    let members: Dictionary = Parser::new(&lines.join(&b',')).parse().ok()?;
    let mut found = Directives::default();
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

/// What `Surrogate-Control` (W3C's Edge Architecture Specification) says to us, if anything:
/// a lifetime, or `None` for `no-store`.
pub(crate) fn surrogate(response: Fields<'_>) -> Option<Option<Duration>> {
    let (mut for_us, mut for_all) = (Vec::new(), Vec::new());
    for member in response.list("surrogate-control") {
        let mut parts = member.splitn(2, |&b| b == b';').map(<[u8]>::trim_ascii);
        let directive = parts.next().unwrap_or_default();
        let lifetime = if directive.eq_ignore_ascii_case(b"no-store") {
            None
        } else if fields::starts_with(directive, "max-age=") {
            let seconds = before(b"+", directive).get("max-age=".len()..);
            Some(seconds.and_then(fields::seconds).unwrap_or_default())
        } else {
            continue;
        };
        match parts.next() {
            None => for_all.push(lifetime),
            Some(target) if target.eq_ignore_ascii_case(DEVICE) => for_us.push(lifetime),
            Some(_) => {}
        }
    }
    (for_us.into_iter().min()).or(for_all.into_iter().min())
}

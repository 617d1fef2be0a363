//! `CDN-Cache-Control` (RFC 9213): directives for gateways like this one, and not for browsers.

use std::time::Duration;

use sfv::{BareItem, Dictionary, ListEntry, Parser};

use crate::directives::Directives;
use crate::fields::Fields;

/// `None` if it is absent, empty or malformed.
pub(crate) fn cdn(response: Fields<'_>) -> Option<Directives> {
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

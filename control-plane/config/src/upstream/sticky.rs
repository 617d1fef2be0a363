//! `sticky`: what keeps a client with one of an upstream's endpoints.

use super::{Form, KeyPath};
use crate::diagnostic::Fault;
use crate::schema;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sticky {
    /// Envoy sets it where a request lacks it.
    OwnCookie,
    Cookie(String),
    Header(String),
    Address,
}

pub(super) fn validate(
    place: &KeyPath,
    written: &schema::Upstream,
    form: Form,
) -> Result<Option<Sticky>, Fault> {
    let Some(text) = &written.sticky else {
        return Ok(None);
    };
    place.refuse(&[("sticky", form == Form::Url)], "needs `endpoints`")?;
    let (kind, name) = text
        .split_once(':')
        .map_or((&**text, None), |(k, n)| (k, Some(n.trim())));
    let is_name = |name: &str| name.parse::<http::HeaderName>().is_ok();
    Ok(Some(
        match (kind.trim().to_ascii_lowercase().as_str(), name) {
            ("address", None) => Sticky::Address,
            ("cookie", None) => Sticky::OwnCookie,
            ("cookie", Some(name)) if is_name(name) => Sticky::Cookie(name.to_owned()),
            ("header", Some(name)) if is_name(name) => Sticky::Header(name.to_ascii_lowercase()),
            _ => {
                let fault =
                    place.fault("sticky", format!("`{text}` is nothing to know a client by"));
                return Err(
                    fault.help("write \"cookie\", \"cookie:NAME\", \"header:NAME\" or \"address\"")
                );
            }
        },
    ))
}

//! `redirect`.

use super::template::{Template, encoded};
use crate::diagnostic::Fault;
use crate::key_path::KeyPath;
use crate::upstream::Endpoint;

pub struct Redirect {
    /// 301, 302, 303, 307 or 308.
    pub status: u16,
    /// The scheme and the host, if they are not the request's. No parameter can shape them.
    pub origin: Option<Endpoint>,
    pub target: Target,
}

pub enum Target {
    /// The request's query follows it.
    Path(Template),
    /// With a query or a fragment of its own.
    Whole(String),
}

pub(super) fn validate(
    place: &KeyPath,
    written: &str,
    status: Option<u16>,
    path: &str,
) -> Result<Redirect, Fault> {
    let status = status.unwrap_or(302);
    if !matches!(status, 301..=303 | 307 | 308) {
        let message = "`redirect_status` is 301, 302, 303, 307 or 308";
        return Err(place.fault("redirect_status", message));
    }
    let fault = |cause| place.fault("redirect", cause);
    let (origin, rest) = origin(written.trim()).map_err(fault)?;
    let root = if rest.starts_with('/') { "" } else { "/" };
    Ok(Redirect {
        status,
        origin,
        target: target(&format!("{root}{rest}"), path).map_err(fault)?,
    })
}

fn origin(text: &str) -> Result<(Option<Endpoint>, &str), String> {
    if text.starts_with('/') {
        return Ok((None, text));
    }
    let (_, after) = (text.split_once("://"))
        .ok_or("a redirect's target starts with `/`, `http://` or `https://`")?;
    let rest = &after[after.find(['/', '?', '#']).unwrap_or(after.len())..];
    let origin = &text[..text.len() - rest.len()];
    if origin.contains('{') {
        return Err("a parameter in the host would let clients choose where it leads".to_owned());
    }
    let origin = Endpoint::parse(origin).map_err(|cause| format!("the URL {cause}"))?;
    Ok((Some(origin), rest))
}

fn target(text: &str, path: &str) -> Result<Target, String> {
    let Some(end) = text.find(['?', '#']) else {
        return Template::parse(text, path).map(Target::Path);
    };
    if text.contains('{') {
        return Err("a target with a query or a fragment cannot use parameters".to_owned());
    }
    Template::parse(&text[..end], path)?;
    let mut whole = String::new();
    let delimiters = ['/', '?', '#'];
    for piece in text.split_inclusive(delimiters) {
        let plain = piece.trim_end_matches(delimiters);
        whole += &(encoded(plain)? + &piece[plain.len()..]);
    }
    Ok(Target::Whole(whole))
}

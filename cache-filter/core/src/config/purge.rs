//! Purges, as they travel in the filter's configuration.

use serde::{Deserialize, Serialize};

use super::number::whole;

const MAX_LENGTH: usize = 8 << 10;
const MAX_TAG: usize = 1 << 10;

/// The latest purges, oldest first. An Envoy applies each once, whenever it first sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct PurgeLog {
    /// Names this log. One with another name is counted from its start.
    pub id: String,
    /// How many older purges are no longer listed. An Envoy that missed one purges everything.
    #[serde(default, deserialize_with = "whole")]
    pub dropped: u32,
    pub entries: Vec<Purge>,
}

/// What to remove. A URL stands for both schemes, and a bare path for every host.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Purge {
    Url(String),
    /// Every URL that starts with this.
    Prefix(String),
    /// Every response with this in `Surrogate-Key` or `Cache-Tag`.
    Tag(String),
    All,
    /// Only among one profile's responses. It needs `separate_profiles`.
    Within {
        profile: String,
        purge: Box<Purge>,
    },
}

/// A purge that could match nothing.
#[derive(Debug, thiserror::Error)]
#[error("cannot purge {text:?}: {cause}")]
pub struct PurgeError {
    text: String,
    cause: &'static str,
}

impl Purge {
    /// The length of its texts.
    pub fn size(&self) -> usize {
        match self {
            Self::Url(text) | Self::Prefix(text) | Self::Tag(text) => text.len(),
            Self::All => 0,
            Self::Within { profile, purge } => profile.len() + purge.size(),
        }
    }

    pub fn check(&self) -> Result<(), PurgeError> {
        let (text, cause) = match self {
            Self::All => return Ok(()),
            Self::Within { profile, .. } => (
                profile,
                "`within` needs `separate_profiles`, and cannot be nested",
            ),
            Self::Tag(tag) if tag.is_empty() || tag.len() > MAX_TAG => {
                (tag, "a tag has 1 to 1,024 bytes")
            }
            Self::Tag(tag) if tag.contains(|c: char| c == ',' || c.is_ascii_whitespace()) => (
                tag,
                "commas and white space separate tags; name one at a time",
            ),
            Self::Tag(_) => return Ok(()),
            Self::Url(url) | Self::Prefix(url) => match split_url(url) {
                Ok(_) => return Ok(()),
                Err(cause) => (url, cause),
            },
        };
        let text = text.chars().take(200).collect();
        Err(PurgeError { text, cause })
    }
}

/// The host, if there is one, and the path with its query as a client sends them.
pub(crate) fn split_url(url: &str) -> Result<(Option<String>, String), &'static str> {
    if url.len() > MAX_LENGTH {
        return Err("it is longer than 8 KiB");
    }
    if url.contains(|c: char| !c.is_ascii_graphic()) {
        return Err("write it as clients send it, with spaces and non-ASCII percent-encoded");
    }
    let url = url.split('#').next().unwrap_or(url);
    if url.starts_with('/') {
        return Ok((None, url.to_owned()));
    }
    let web = |scheme: &str| ["http", "https"].contains(&&*scheme.to_ascii_lowercase());
    let (scheme, rest) = (url.split_once("://").filter(|(scheme, _)| web(scheme)))
        .ok_or("it must start with http://, https:// or /")?;
    let (host, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    if host.is_empty() || host.contains(['@', '*']) {
        return Err("its host must be one name or address; a bare path stands for every host");
    }
    // Left on, it would be taken for another port under the other scheme.
    let secure = scheme.eq_ignore_ascii_case("https");
    let default_port = if secure { ":443" } else { ":80" };
    let host = host.strip_suffix(default_port).unwrap_or(host);
    let root = if target.starts_with('/') { "" } else { "/" };
    Ok((Some(host.to_ascii_lowercase()), format!("{root}{target}")))
}

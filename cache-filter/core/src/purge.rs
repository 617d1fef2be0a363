//! What a purge removes, and the request that asks for one.

use std::collections::BTreeSet;

use redan_http::fields::{self, Field, Fields};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::config::{KeyRules, Purge, PurgeError, split_url};
use crate::key::Key;

const SCHEMES: [&[u8]; 2] = [b"http", b"https"];

/// A purge that cannot find its entries by their keys, so that each entry is checked against it
/// before its next use, as with a ban in Varnish. A change here needs a new
/// `store::record::VERSION`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum LazyPurge {
    All,
    Tag(Vec<u8>),
    KeyPrefix(Vec<u8>),
    /// This and the next hold for every host.
    Target(Vec<u8>),
    TargetPrefix(Vec<u8>),
    Key(Key),
    /// Among the responses whose selector starts so.
    Within(Vec<u8>, Box<LazyPurge>),
}

impl LazyPurge {
    pub fn covers(&self, (key, selector): (&Key, &[u8]), tags: &BTreeSet<&[u8]>) -> bool {
        match self {
            Self::All => true,
            Self::Tag(tag) => tags.contains(tag.as_slice()),
            Self::KeyPrefix(prefix) => key.bytes().starts_with(prefix),
            Self::Target(target) => key.target() == target,
            Self::TargetPrefix(prefix) => key.target().starts_with(prefix),
            Self::Key(own) => own == key,
            Self::Within(start, purge) => {
                selector.starts_with(start) && purge.covers((key, selector), tags)
            }
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::All => 0,
            Self::Key(key) => key.bytes().len(),
            Self::Within(start, purge) => start.len() + purge.size(),
            Self::Tag(b) | Self::KeyPrefix(b) | Self::Target(b) | Self::TargetPrefix(b) => b.len(),
        }
    }
}

/// Purges in the store's terms.
#[derive(Default)]
pub(crate) struct PurgePlan {
    pub keys: BTreeSet<Key>,
    pub lazy: Vec<LazyPurge>,
}

impl PurgePlan {
    pub fn add(&mut self, purge: &Purge, rules: &[KeyRules]) {
        let (url, exact) = match purge {
            Purge::All => return self.lazy.push(LazyPurge::All),
            Purge::Tag(tag) => return self.lazy.push(LazyPurge::Tag(tag.clone().into())),
            Purge::Within { profile, purge } => {
                let mut whole = Self::default();
                whole.add(purge, rules);
                let all = whole.keys.into_iter().map(LazyPurge::Key).chain(whole.lazy);
                let start = [profile.as_bytes(), &[0]].concat();
                return (self.lazy)
                    .extend(all.map(|own| LazyPurge::Within(start.clone(), own.into())));
            }
            Purge::Url(url) => (url, true),
            Purge::Prefix(url) => (url, false),
        };
        let Ok((host, target)) = split_url(url) else {
            return;
        };
        // Under rules for the query, a key no longer shows how its URL's query began.
        if let (false, Some((path, query))) = (exact, url.split_once('?'))
            && !query.is_empty()
            && rules.iter().any(KeyRules::touch_query)
        {
            self.add(&Purge::Url(path.to_owned()), rules);
            return self.add(&Purge::Prefix(format!("{path}?")), rules);
        }
        let host_bytes = host.as_deref().unwrap_or_default().as_bytes();
        let schemes = SCHEMES.into_iter().take(if host.is_some() { 2 } else { 1 });
        let keys = schemes.filter_map(|scheme| Key::new(scheme, host_bytes, target.as_bytes()));
        let rules = if exact { rules } else { &[] };
        let keys: BTreeSet<_> = keys.flat_map(|key| possible_keys(key, rules)).collect();
        for key in keys {
            match (exact, host.is_some()) {
                (true, true) => _ = self.keys.insert(key),
                (true, false) => self.lazy.push(LazyPurge::Target(key.target().into())),
                (false, true) => self.lazy.push(LazyPurge::KeyPrefix(key.bytes().into())),
                (false, false) => self.lazy.push(LazyPurge::TargetPrefix(key.target().into())),
            }
        }
    }
}

/// The keys under which a URL may be stored.
pub(crate) fn possible_keys(key: Key, rules: &[KeyRules]) -> impl Iterator<Item = Key> {
    let ruled = rules.iter().filter(|rules| rules.touch_query());
    let mut keys: BTreeSet<_> = ruled.map(|rules| key.clone().under(rules)).collect();
    keys.insert(key);
    keys.into_iter()
}

/// Fastly separates them with spaces, Cloudflare with commas.
pub(crate) fn tags<'a>(headers: impl Iterator<Item = Field<'a>>) -> impl Iterator<Item = &'a [u8]> {
    let lines = headers.filter(|(name, _)| name == b"surrogate-key" || name == b"cache-tag");
    let tags = lines.flat_map(|(_, line)| line.split(|b| b", \t".contains(b)));
    tags.filter(|tag| !tag.is_empty())
}

/// Why a `PURGE` is refused.
#[derive(Debug, thiserror::Error)]
pub enum PurgeRefusal {
    #[error("PURGE needs `Authorization: Bearer TOKEN` with the right token")]
    Unauthorized,
    #[error("Redan-Purge must be `prefix` or `all`, and cannot be combined with tags")]
    Scope,
    #[error("Surrogate-Key or Cache-Tag must name a tag")]
    NoTag,
    #[error(transparent)]
    Invalid(#[from] PurgeError),
}

/// What a `PURGE` request asks for. `None` for any other method.
pub fn requested_purges(
    request: Fields<'_>,
    token_sha256: &str,
) -> Option<Result<Vec<Purge>, PurgeRefusal>> {
    (request.first(":method")? == b"PURGE").then(|| read(request, token_sha256))
}

fn read(request: Fields<'_>, token_sha256: &str) -> Result<Vec<Purge>, PurgeRefusal> {
    let bearer = (request.first("authorization")).filter(|v| fields::starts_with(v, "bearer "));
    let token = bearer.and_then(|value| value.get("bearer ".len()..));
    // Hashes are compared, so the time that this takes says nothing about the token.
    let hash = Sha256::digest(token.ok_or(PurgeRefusal::Unauthorized)?.trim_ascii());
    let hash: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
    if !hash.eq_ignore_ascii_case(token_sha256) {
        return Err(PurgeRefusal::Unauthorized);
    }
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let part = |name| text(request.first(name).unwrap_or_default());
    let url = [
        part(":scheme"),
        "://".into(),
        part(":authority"),
        part(":path"),
    ]
    .concat();
    let tagged = request.has("surrogate-key") || request.has("cache-tag");
    let purges = match (part("redan-purge").to_lowercase().as_str(), tagged) {
        ("", false) => vec![Purge::Url(url)],
        ("prefix", false) => vec![Purge::Prefix(url)],
        ("all", false) => vec![Purge::All],
        ("", true) => (tags(request.0.iter().copied()).map(text).map(Purge::Tag)).collect(),
        _ => return Err(PurgeRefusal::Scope),
    };
    purges.first().ok_or(PurgeRefusal::NoTag)?;
    purges.iter().try_for_each(Purge::check)?;
    Ok(purges)
}

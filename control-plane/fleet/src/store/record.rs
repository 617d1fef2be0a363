//! A stored value: JSON with the version of its format.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A stored format. A change to its fields needs a new version, and a way to read the old.
pub trait Record: Serialize + DeserializeOwned {
    /// Keeps the names of this type's records apart from others'.
    const KIND: &str;
    const VERSION: u32;
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

/// Why a record that exists cannot be had. The text never quotes it, since it may hold a key.
#[derive(Debug)]
pub enum Unreadable {
    /// Nothing is lost by replacing it.
    Damaged(String),
    /// It may be sound: another release or another user wrote it.
    Foreign(String),
}

impl std::fmt::Display for Unreadable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::Damaged(cause) | Self::Foreign(cause)) = self;
        f.write_str(cause)
    }
}

impl std::error::Error for Unreadable {}

pub fn encode<T: Record>(record: &T) -> String {
    let version = T::VERSION;
    serde_json::to_string(&Versioned { version, record }).expect("a record's keys are text")
}

/// `place` names the record in an error.
pub fn decode<T: Record>(json: &[u8], place: &dyn std::fmt::Display) -> Result<T, Unreadable> {
    let damaged = |_| Unreadable::Damaged(format!("{place} is damaged"));
    let Versioned::<()> { version, .. } = serde_json::from_slice(json).map_err(damaged)?;
    if version != T::VERSION {
        return Err(Unreadable::Foreign(format!(
            "{place} has format version {version}, and this release reads {}; \
             upgrade Redan, or remove it",
            T::VERSION
        )));
    }
    let Versioned { record, .. } = serde_json::from_slice(json).map_err(damaged)?;
    Ok(record)
}

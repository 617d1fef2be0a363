//! `[events]`.

use std::time::Duration;

use crate::diagnostic::{Fault, at};
use crate::key_path::KeyPath;
use crate::schema;

/// How many of the WAF's audit records the control plane keeps.
#[derive(Clone, Copy)]
pub struct Events {
    pub max_bytes: usize,
    pub max_age: Duration,
}

impl Default for Events {
    fn default() -> Self {
        Self {
            max_bytes: 16 << 20,
            max_age: Duration::from_secs(7 * 24 * 3600),
        }
    }
}

impl Events {
    /// `None` if it keeps none.
    pub(super) fn validate(written: &schema::fleet::Events) -> Result<Option<Self>, Fault> {
        let table = KeyPath(at!["events"]);
        let size = table.between("max_mb", written.max_mb, 0.0..=256.0)?;
        let age = table.seconds("max_age_secs", written.max_age_secs)?;
        let events = Self {
            max_bytes: size.map_or(Self::default().max_bytes, |size| {
                (size * 1_048_576.0) as usize
            }),
            max_age: age.unwrap_or(Self::default().max_age),
        };
        Ok(Some(events).filter(|events| events.max_bytes > 0))
    }
}

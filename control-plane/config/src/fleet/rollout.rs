//! `[rollout]`.

use crate::diagnostic::{Fault, at};
use crate::key_path::KeyPath;
use crate::schema;

#[derive(Clone, Copy)]
pub struct Rollout {
    pub share_percent: f64,
    pub shadow_secs: u32,
    pub share_secs: u32,
    pub watch_secs: u32,
    pub min_requests: u32,
    pub max_new_blocks_percent: f64,
    pub manual: bool,
}

impl Rollout {
    pub fn validate(written: &schema::fleet::Rollout) -> Result<Self, Fault> {
        let table = KeyPath(at!["rollout"]);
        let percent = |key: &str, value: Option<f64>| table.between(key, value, 0.0..=100.0);
        let share = percent("share_percent", written.share_percent)?;
        let new_blocks = percent("max_new_blocks_percent", written.max_new_blocks_percent)?;
        Ok(Self {
            share_percent: share.unwrap_or(10.0),
            shadow_secs: written.shadow_secs.unwrap_or(300),
            share_secs: written.share_secs.unwrap_or(300),
            watch_secs: written.watch_secs.unwrap_or(300),
            min_requests: written.min_requests.unwrap_or(100),
            max_new_blocks_percent: new_blocks.unwrap_or(1.0),
            manual: written.manual,
        })
    }
}

//! The filter's configuration. It travels beside the module that reads it, so its encoding needs no
//! version.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::table::Table;

#[derive(Serialize, Deserialize)]
pub struct Settings<'a> {
    pub origins: Option<Cow<'a, Table>>,
    pub tarpit: Option<Tarpit>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tarpit {
    pub delay_millis: u64,
    /// By all workers together.
    pub max_held: u32,
    /// The response code details of the replies to hold.
    pub details: Vec<String>,
}

impl Settings<'_> {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

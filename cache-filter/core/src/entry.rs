//! A stored response.

use serde::{Deserialize, Serialize};

use crate::freshness::Freshness;
use crate::key::Key;
use crate::variant::Vary;

/// All but the body. A change here needs a new `store::record::VERSION`.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Head {
    pub key: Key,
    pub vary: Vary,
    /// What `vary` selected from the request that this response answered.
    pub selector: Vec<u8>,
    pub status: u16,
    pub freshness: Freshness,
    pub headers: Vec<(Vec<u8>, Vec<u8>)>,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub head: Head,
    pub body: Vec<u8>,
}

impl Head {
    /// The memory that it takes in a worker, with an allowance for each allocation.
    pub fn footprint(&self) -> usize {
        let headers = self.headers.iter().map(|(n, v)| n.len() + v.len() + 48);
        let selection = self.key.bytes().len() + self.vary.bytes().len() + self.selector.len();
        headers.sum::<usize>() + selection + 256
    }
}

impl Entry {
    pub fn footprint(&self) -> usize {
        self.head.footprint() + self.body.len()
    }
}

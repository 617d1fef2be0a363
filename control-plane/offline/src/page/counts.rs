//! Counts by name, in bounded memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

/// Clients choose the names of fields, so there can be any number.
const MAX_NAMES: usize = 10_000;
const OTHERS: &str = "(others)";

#[derive(Default)]
pub struct Counts(BTreeMap<String, u64>);

impl Counts {
    pub fn add(&mut self, name: &str) {
        match self.0.get_mut(name) {
            Some(count) => *count += 1,
            None => {
                let name = if self.0.len() < MAX_NAMES {
                    name
                } else {
                    OTHERS
                };
                *self.0.entry(name.to_owned()).or_default() += 1;
            }
        }
    }

    pub fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or_default()
    }

    /// The largest first.
    pub fn ranked(&self) -> Vec<(&str, u64)> {
        let mut all: Vec<_> = self
            .0
            .iter()
            .map(|(name, count)| (name.as_str(), *count))
            .collect();
        all.sort_by_key(|(_, count)| Reverse(*count));
        all
    }
}

impl Serialize for Counts {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_map(self.ranked())
    }
}

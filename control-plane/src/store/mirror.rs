//! This process's copy of the store. All reads come from it, so they work while the store is down.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use tokio::sync::watch;

use super::backend::{Changes, Position, Write};

pub struct Row {
    pub revision: u64,
    pub text: Arc<str>,
}

/// The names under one prefix whose rows have changed since they were last taken.
pub type Pending = watch::Sender<BTreeSet<String>>;

#[derive(Default)]
pub struct Mirror {
    pub position: Position,
    pub rows: BTreeMap<String, Row>,
    followers: Vec<(String, Weak<Pending>)>,
}

impl Mirror {
    /// The rows whose keys start with `prefix`, by the rest of the key.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Row)> {
        let from = self.rows.range(prefix.to_owned()..);
        from.map_while(move |(key, row)| Some((key.strip_prefix(prefix)?, row)))
    }

    /// All present rows count as changed.
    pub fn follow(&mut self, prefix: String) -> Arc<Pending> {
        let names = self.under(&prefix).map(|(name, _)| name.to_owned());
        let pending = Arc::new(Pending::new(names.collect()));
        self.followers.push((prefix, Arc::downgrade(&pending)));
        pending
    }

    /// What puts back the rows that a database has lost: it is empty, or older than this copy.
    pub fn repairs(&self, found: &Changes) -> Vec<Write> {
        let is_other = found.position.epoch != self.position.epoch;
        if !is_other && found.position.revision >= self.position.revision {
            return Vec::new();
        }
        let present = found.rows.iter().filter(|(.., text)| text.is_some());
        let present = BTreeMap::from_iter(present.map(|(key, revision, _)| (key, *revision)));
        let repair = |(key, row): (&String, &Row)| {
            let theirs = present.get(key).copied();
            let is_lost = match is_other {
                true => theirs.is_none(),
                false => row.revision > found.position.revision,
            };
            is_lost.then(|| Write {
                key: key.clone(),
                text: Some(row.text.to_string()),
                expected: Some(theirs.unwrap_or(0)),
            })
        };
        self.rows.iter().filter_map(repair).collect()
    }

    pub fn apply(&mut self, changes: Changes) {
        let mut unmentioned = match changes.is_whole {
            true => std::mem::take(&mut self.rows),
            false => BTreeMap::new(),
        };
        let mut changed = Vec::new();
        for (key, revision, text) in changes.rows {
            let old = unmentioned.remove(&key).or_else(|| self.rows.remove(&key));
            if old.as_ref().map(|row| &*row.text) != text.as_deref() {
                changed.push(key.clone());
            }
            if let Some(text) = text.map(Arc::from) {
                self.rows.insert(key, Row { revision, text });
            }
        }
        changed.extend(unmentioned.into_keys());
        self.position = changes.position;
        self.followers.retain(|(prefix, pending)| {
            let names = changed.iter().filter_map(|key| key.strip_prefix(prefix));
            let names = Vec::from_iter(names.map(str::to_owned));
            let pending = pending.upgrade();
            if let Some(pending) = pending.as_ref().filter(|_| !names.is_empty()) {
                pending.send_modify(|all| all.extend(names));
            }
            pending.is_some()
        });
    }
}

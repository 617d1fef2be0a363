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
    /// The revisions of the removals that the database remembers.
    removed: BTreeMap<String, u64>,
    pub incarnation: String,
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

    /// What makes the changes again that a database has lost: it is empty, or older than this copy.
    pub fn repairs(&self, found: &Changes) -> Vec<Write> {
        if !found.is_whole {
            return Vec::new();
        }
        let theirs = found
            .rows
            .iter()
            .map(|(key, revision, text)| (key, (*revision, text.as_deref())));
        let theirs = BTreeMap::from_iter(theirs);
        let present = self
            .rows
            .iter()
            .map(|(key, row)| (key, row.revision, Some(&*row.text)));
        let removed = self
            .removed
            .iter()
            .map(|(key, revision)| (key, *revision, None));
        let repairs = present.chain(removed).filter_map(|(key, ours, text)| {
            // A row that it does not know may have been removed as late as the floor.
            let (revision, other) = theirs.get(key).copied().unwrap_or((found.floor, None));
            (ours > revision && text != other).then(|| Write {
                key: key.clone(),
                text: text.map(str::to_owned),
                expected: Some(other.map_or(0, |_| revision)),
            })
        });
        repairs.collect()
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
            self.removed.remove(&key);
            match text.map(Arc::from) {
                Some(text) => drop(self.rows.insert(key, Row { revision, text })),
                None => drop(self.removed.insert(key, revision)),
            }
        }
        if changes.position != self.position {
            self.removed.retain(|_, revision| *revision > changes.floor);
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

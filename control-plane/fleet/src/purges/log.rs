//! The purges that have been asked for, as far as they are remembered.

use anyhow::ensure;
use redan_cache_core::{Purge, PurgeLog};
use serde::{Deserialize, Serialize};

use crate::store::{Record, random_name};

/// The whole log travels with every purge. An Envoy that falls further behind purges everything.
const MAX_ENTRIES: usize = 1000;
const MAX_BYTES: usize = 256 << 10;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Purges {
    log: PurgeLog,
    /// That of the store in which the log got its name.
    incarnation: String,
}

impl Record for Purges {
    const KIND: &str = "purges";
    const VERSION: u32 = 1;
}

impl Purges {
    /// How many there have been.
    fn count(&self) -> u64 {
        u64::from(self.log.dropped) + self.log.entries.len() as u64
    }

    /// An Envoy remembers how far it has come in a log by its name. One that goes on from an
    /// earlier state needs another, or its purges would be taken for ones that were applied.
    pub fn rename(&mut self) {
        self.log.id = random_name();
    }

    /// For a log that a store is about to take.
    pub fn continue_in(&mut self, incarnation: String) {
        if std::mem::replace(&mut self.incarnation, incarnation) != self.incarnation {
            self.rename();
        }
    }

    /// Nothing before the first purge, so that equal files give equal versions in every process.
    pub fn log(&self) -> Option<&PurgeLog> {
        (self.count() > 0).then_some(&self.log)
    }

    /// Takes all of them or none.
    pub fn append(&mut self, purges: Vec<Purge>) -> anyhow::Result<()> {
        ensure!(!purges.is_empty(), "there is nothing to purge");
        purges.iter().try_for_each(Purge::check)?;
        ensure!(
            newest_that_fit(&purges) == purges.len(),
            "at most {MAX_ENTRIES} purges of {} KiB in all are taken at once; \
             split them, or purge by prefix or tag",
            MAX_BYTES >> 10,
        );
        if self.count() == 0 || purges.contains(&Purge::All) {
            self.rename();
        }
        append_to(&mut self.log, purges);
        Ok(())
    }
}

/// Drops the oldest that no longer fit, and those that a purge of everything makes needless.
pub fn append_to(log: &mut PurgeLog, purges: impl IntoIterator<Item = Purge>) {
    let entries = &mut log.entries;
    entries.extend(purges);
    let superseded = entries.iter().rposition(|purge| *purge == Purge::All);
    let dropped = (entries.len() - newest_that_fit(entries)).max(superseded.unwrap_or(0));
    entries.drain(..dropped);
    log.dropped += dropped as u32;
}

fn newest_that_fit(purges: &[Purge]) -> usize {
    let mut bytes = 0;
    let fits = |purge: &&Purge| {
        bytes += purge.size();
        bytes <= MAX_BYTES
    };
    let newest = purges.iter().rev().take(MAX_ENTRIES);
    newest.take_while(fits).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn urls(count: usize, length: usize) -> Vec<Purge> {
        let url = |n| Purge::Url(format!("/{n:0>width$}", width = length - 1));
        (0..count).map(url).collect()
    }

    #[test]
    fn the_oldest_are_dropped_and_counted() {
        for (length, kept) in [(8, MAX_ENTRIES), (1024, 256)] {
            let (mut purges, all) = (Purges::default(), urls(1200, length));
            for some in all.chunks(100) {
                purges.append(some.to_vec()).unwrap();
            }
            assert_eq!(purges.count(), 1200);
            assert_eq!(purges.log().unwrap().entries, all[1200 - kept..]);
        }
    }

    #[test]
    fn purging_everything_supersedes_what_came_before() {
        let (mut purges, tag) = (Purges::default(), Purge::Tag("a".to_owned()));
        purges.append(urls(3, 8)).unwrap();
        purges.append(vec![Purge::All, tag.clone()]).unwrap();
        let log = purges.log().unwrap();
        assert_eq!((log.dropped, &log.entries[..]), (3, &[Purge::All, tag][..]));
    }

    #[test]
    fn a_refused_request_leaves_no_trace() {
        let mut purges = Purges::default();
        let malformed = vec![Purge::All, Purge::Url("a.test/".to_owned())];
        for refused in [vec![], malformed, urls(1001, 8), urls(257, 1024)] {
            assert!(purges.append(refused).is_err());
            assert!(purges.log().is_none());
        }
    }

    #[test]
    fn each_log_has_a_name_of_its_own() {
        let [first, second] = [(); 2].map(|()| {
            let mut purges = Purges::default();
            purges.append(urls(1, 8)).unwrap();
            purges.log.id
        });
        assert_ne!(first, second);
    }
}

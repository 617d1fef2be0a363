//! The purges that this process has been asked for, as far as it remembers them.

use std::hash::{BuildHasher, RandomState};

use anyhow::ensure;
use redan_cache_core::{Purge, PurgeLog};

/// The whole log travels with every purge. An Envoy that falls further behind purges everything.
const MAX_ENTRIES: usize = 1000;
const MAX_BYTES: usize = 256 << 10;

pub struct Purges(PurgeLog);

impl Default for Purges {
    fn default() -> Self {
        // Envoys outlive us, and must not take a new process's purges for ones that they have seen.
        let random = RandomState::new().hash_one(());
        Self(PurgeLog {
            id: format!("{random:016x}"),
            ..PurgeLog::default()
        })
    }
}

impl Purges {
    /// How many there have been.
    pub fn count(&self) -> u64 {
        u64::from(self.0.dropped) + self.0.entries.len() as u64
    }

    /// Nothing before the first purge, so that equal files give equal versions in every process.
    pub fn log(&self) -> Option<&PurgeLog> {
        (self.count() > 0).then_some(&self.0)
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
        let entries = &mut self.0.entries;
        entries.extend(purges);
        let superseded = entries.iter().rposition(|purge| *purge == Purge::All);
        let dropped = (entries.len() - newest_that_fit(entries)).max(superseded.unwrap_or(0));
        entries.drain(..dropped);
        self.0.dropped += dropped as u32;
        Ok(())
    }
}

fn newest_that_fit(purges: &[Purge]) -> usize {
    let mut bytes = 0;
    let fits = |purge: &&Purge| {
        bytes += match purge {
            Purge::Url(text) | Purge::Prefix(text) | Purge::Tag(text) => text.len(),
            Purge::All => 0,
        };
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
        assert_ne!(Purges::default().0.id, Purges::default().0.id);
    }
}

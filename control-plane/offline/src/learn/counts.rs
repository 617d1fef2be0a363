//! In how many requests each field had each feature.

use std::collections::BTreeMap;

use redan_engine::anomaly::{Features, Observation};

/// Beyond so many, the rarer half is forgotten.
const MAX_TALLIES: usize = 100_000;

/// A field, and the features of its name.
type Seen = (Observation, Features);

#[derive(Default)]
pub struct Counts {
    /// By `Observation::field`.
    pub fields: BTreeMap<u64, Tally>,
    /// By `Observation::at_path`.
    pub at_paths: BTreeMap<u64, Tally>,
}

pub struct Tally {
    pub first: Seen,
    pub requests: u32,
    /// A value counts for its own length, and for each shorter one.
    pub features: [u32; Features::COUNT],
}

/// One for each field, so that no request counts more for repeating it.
pub fn merged(observed: &[Seen]) -> Vec<Seen> {
    let mut fields = BTreeMap::new();
    for own in observed {
        let (known, _) = fields.entry(own.0.field).or_insert(*own);
        known.features = known.features.union(own.0.features);
    }
    fields.into_values().take(MAX_TALLIES / 100).collect()
}

impl Counts {
    pub fn add(&mut self, request: &[Seen]) {
        for seen in request {
            count(&mut self.fields, seen.0.field, seen);
            count(&mut self.at_paths, seen.0.at_path, seen);
        }
    }
}

fn count(tallies: &mut BTreeMap<u64, Tally>, key: u64, seen: &Seen) {
    let tally = tallies.entry(key).or_insert(Tally {
        first: *seen,
        requests: 0,
        features: [0; _],
    });
    if tally.requests < u32::MAX {
        tally.requests += 1;
        with_shorter(seen.0.features).for_each(|index| tally.features[index] += 1);
    }
    if tallies.len() > MAX_TALLIES {
        let kept = commonest(tallies, MAX_TALLIES / 2).last();
        let least = kept.map(|(key, own)| (own.requests, key));
        tallies.retain(|key, own| Some((own.requests, *key)) >= least);
    }
}

pub fn with_shorter(features: Features) -> impl Iterator<Item = usize> {
    let kinds = features
        .indices()
        .filter(|&index| index < Features::FIRST_LENGTH);
    kinds.chain(Features::FIRST_LENGTH..=features.indices().last().unwrap_or_default())
}

pub fn commonest(
    tallies: &BTreeMap<u64, Tally>,
    most: usize,
) -> impl Iterator<Item = (u64, &Tally)> {
    let mut all = Vec::from_iter(tallies.iter().map(|(key, own)| (*key, own)));
    all.sort_by_key(|(key, own)| std::cmp::Reverse((own.requests, *key)));
    all.into_iter().take(most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_names_takes_bounded_memory_and_leaves_the_usual_ones() {
        let features = Features::of(b"1");
        let seen = |field| {
            let own = Observation {
                kind: 0,
                field,
                at_path: field,
                features,
            };
            (own, features)
        };
        let mut counts = Counts::default();
        for name in 1..=150_000 {
            counts.add(&merged(&[seen(0), seen(0), seen(name)]));
        }
        assert!(counts.fields.len() <= MAX_TALLIES && counts.at_paths.len() <= MAX_TALLIES);
        assert_eq!(counts.fields[&0].requests, 150_000);
    }
}

//! From counts to costs: the bits of surprise at each feature.
//!
//! A field at one path leans on that field anywhere, and that on all fields of its kind, the more so
//! the less often it was seen. Shares count, and not extremes, so a few attacks change little.

use std::collections::BTreeMap;

use redan_engine::anomaly::{COST_OF_A_BIT, Costs, Features, Model};

use super::counts::{Counts, Tally, commonest, with_shorter};

/// Of fields, and again of fields at a path. The model then fits a WafPolicy.
const MAX_SHAPES: usize = 2500;
/// What was seen once may be an attack, or have a secret for its name.
const LEAST_REQUESTS: u32 = 2;
const LEAST_AT_A_PATH: u32 = 5;
/// Where people type words, they may type anything. Each feature is at least this likely there.
const IN_TEXT: f64 = 0.5;

type Chances = [f64; Features::COUNT];

pub fn model(counts: &Counts) -> Model {
    let mut shapes = of_kinds(counts);
    let fields =
        commonest(&counts.fields, MAX_SHAPES).filter(|(_, own)| own.requests >= LEAST_REQUESTS);
    for (key, tally) in fields {
        shapes.insert(key, chances(tally, &shapes[&tally.first.0.kind]));
    }
    let at_paths =
        commonest(&counts.at_paths, MAX_SHAPES).filter(|(_, own)| own.requests >= LEAST_AT_A_PATH);
    for (key, tally) in at_paths {
        let anywhere = shapes.get(&tally.first.0.field);
        shapes.extend(anywhere.map(|anywhere| (key, chances(tally, anywhere))));
    }
    let tally = |key| counts.fields.get(key).or(counts.at_paths.get(key));
    let requests = |key| tally(key).map_or(0, |own| own.requests);
    Model::new(
        &shapes
            .iter()
            .map(|(key, own)| (*key, costs(own, requests(key))))
            .collect(),
    )
}

/// For the values and the names of fields that are new. Each known field has one vote.
fn of_kinds(counts: &Counts) -> BTreeMap<u64, Chances> {
    let mut votes = BTreeMap::new();
    for tally in counts.fields.values() {
        let (seen, name) = tally.first;
        let values = tally
            .features
            .map(|count| f64::from(count) / f64::from(tally.requests));
        let mut names = [0.0; _];
        with_shorter(name).for_each(|index| names[index] = 1.0);
        for (key, shares) in [(seen.kind, values), (seen.names(), names)] {
            // Half a vote for each side keeps any chance from being zero.
            let (all, sums): &mut (f64, Chances) = votes.entry(key).or_insert((1.0, [0.5; _]));
            *all += 1.0;
            sums.iter_mut()
                .zip(shares)
                .for_each(|(sum, share)| *sum += share);
        }
    }
    let share = |(key, (all, sums)): (u64, (f64, Chances))| (key, sums.map(|sum| sum / all));
    votes.into_iter().map(share).collect()
}

fn chances(tally: &Tally, wider: &Chances) -> Chances {
    let requests = f64::from(tally.requests);
    let text = f64::from(tally.features[Features::SPACE]) / requests;
    std::array::from_fn(|index| {
        let chance = (f64::from(tally.features[index]) + wider[index]) / (requests + 1.0);
        chance.max(text * text * IN_TEXT)
    })
}

/// Costs add up as if features came independently, but a field that is little known may simply be one
/// for text, and bring many at once. So they count for a third in a new field, and then ever more.
fn costs(chances: &Chances, requests: u32) -> Costs {
    let trust = (f64::from(requests) + 1.0) / (f64::from(requests) + 3.0);
    chances.map(|chance| (-chance.log2() * trust * f64::from(COST_OF_A_BIT)).round() as u8)
}

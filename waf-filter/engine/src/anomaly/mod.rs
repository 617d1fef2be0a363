//! A score for how little a request's fields look like those that a site usually gets.
//!
//! A value is reduced to its [`Features`]. A [`Model`] has a cost for each feature of each field, which
//! is higher the less often the field had it. A request's score is that of its costliest field.

mod features;
mod observation;

use serde::{Deserialize, Serialize};

pub use crate::request::Anomaly;
pub use features::Features;
pub use observation::Observation;
pub(crate) use observation::Observer;

/// In which the upstream gets the score.
pub const HEADER: &str = "x-redan-anomaly";
pub const MAX_SCORE: u8 = 100;
/// Of a cost, for a feature that is half as likely.
pub const COST_OF_A_BIT: u32 = 8;
const POINTS_OF_A_BIT: u32 = 2;
/// From this score on, a request gets a reason, which names the features with at least that cost.
const NOTABLE: u8 = 20;
const RARE: u32 = 3 * COST_OF_A_BIT / 2;

/// For each feature.
pub type Costs = [u8; Features::COUNT];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// In order.
    keys: Vec<u64>,
    costs: Vec<u8>,
}

/// What a model makes of one field.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rating {
    cost: u32,
    rare: Features,
    is_new: bool,
}

impl Model {
    pub fn new(shapes: &std::collections::BTreeMap<u64, Costs>) -> Self {
        Self {
            keys: shapes.keys().copied().collect(),
            costs: shapes.values().flatten().copied().collect(),
        }
    }

    pub fn shapes(&self) -> impl ExactSizeIterator<Item = (u64, &[u8])> {
        (self.keys.iter().copied()).zip(self.costs.chunks_exact(Features::COUNT))
    }

    fn costs(&self, key: u64) -> Option<&[u8]> {
        let start = self.keys.binary_search(&key).ok()? * Features::COUNT;
        self.costs.get(start..start + Features::COUNT)
    }

    /// A kind of field of which the recording had none, such as a body in an access log, costs nothing.
    #[inline]
    pub(crate) fn rate(&self, seen: &Observation, name: &[u8]) -> Rating {
        let mut rating = Rating::default();
        match self.costs(seen.at_path).or_else(|| self.costs(seen.field)) {
            Some(costs) => rating.add(costs, seen.features),
            None => {
                rating.is_new = true;
                let [values, names] = [seen.kind, seen.names()].map(|key| self.costs(key));
                rating.add(values.unwrap_or_default(), seen.features);
                rating.add(names.unwrap_or_default(), Features::of(name));
            }
        }
        rating
    }
}

impl Rating {
    fn add(&mut self, costs: &[u8], features: Features) {
        for index in features.indices() {
            let cost = costs.get(index).map_or(0, |&cost| u32::from(cost));
            self.cost += cost;
            if cost >= RARE {
                self.rare = self.rare.with(index);
            }
        }
    }

    pub fn score(&self) -> u8 {
        (self.cost * POINTS_OF_A_BIT / COST_OF_A_BIT).min(MAX_SCORE.into()) as u8
    }

    pub fn is_notable(&self) -> bool {
        self.score() >= NOTABLE && self.rare != Features::default()
    }

    pub fn reason(&self) -> String {
        let subject = match self.is_new {
            true => "an unknown field, and others",
            false => "its values",
        };
        format!("{subject} seldom have {}", self.rare)
    }
}

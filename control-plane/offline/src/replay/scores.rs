//! The spread of a model's scores.

use std::collections::BTreeMap;

use redan_config::text::{number, visible};
use redan_engine::anomaly::Anomaly;
use serde::Serialize;

use crate::Verdict;

const HIGHEST: usize = 5;

#[derive(Default, Serialize)]
pub struct Scores {
    /// How many requests got each score.
    by_verdict: BTreeMap<Verdict, BTreeMap<u8, u64>>,
    /// Of those that pass, one for each field.
    highest: Vec<High>,
}

#[derive(Serialize)]
struct High {
    request: String,
    #[serde(flatten)]
    anomaly: Anomaly,
}

impl Scores {
    pub fn is_empty(&self) -> bool {
        self.by_verdict.is_empty()
    }

    pub fn add(&mut self, verdict: Verdict, anomaly: &Anomaly, request: &str) {
        *self
            .by_verdict
            .entry(verdict)
            .or_default()
            .entry(anomaly.score)
            .or_default() += 1;
        let is_same = |own: &High| own.anomaly.field == anomaly.field;
        let is_outdone =
            (self.highest.iter()).any(|own| is_same(own) && own.anomaly.score >= anomaly.score);
        if verdict == Verdict::Pass && !anomaly.field.is_empty() && !is_outdone {
            self.highest.retain(|own| !is_same(own));
            let (request, anomaly) = (request.to_owned(), anomaly.clone());
            self.highest.push(High { request, anomaly });
            self.highest
                .sort_by_key(|own| std::cmp::Reverse(own.anomaly.score));
            self.highest.truncate(HIGHEST);
        }
    }

    /// Of the requests that pass.
    pub fn lines(&self) -> Vec<String> {
        let Some(scores) = self.by_verdict.get(&Verdict::Pass) else {
            return Vec::new();
        };
        let count = |range| scores.range(range).map(|(_, count)| count).sum::<u64>();
        let bands = (0..10).map(|band| band * 10..=band * 10 + 9 + band / 9);
        let bands = bands.filter(|band| count(band.clone()) > 0).map(|band| {
            format!(
                "{:>9}  score {} to {}",
                number(count(band.clone())),
                band.start(),
                band.end()
            )
        });
        let limit =
            |one_in| (0..100).find(|limit| count(limit + 1..=100) * one_in <= count(0..=100));
        let limits = [(100, "1%"), (1000, "0.1%")]
            .into_iter()
            .filter_map(|(one_in, share)| {
                Some(format!(
                    "anomaly_above = {} would match at most {share} of them",
                    limit(one_in)?
                ))
            });
        let highest = self.highest.iter().map(|High { request, anomaly }| {
            let Anomaly {
                score,
                field,
                reason,
            } = anomaly;
            format!("{score:>9}  {request}  {}: {reason}", visible(field))
        });
        bands.chain(limits).chain(highest).collect()
    }
}

//! The learned score, over a request's fields.

use super::Inspection;
use crate::anomaly::{Anomaly, Features, Observer};
use crate::{mask, turns};

impl Inspection {
    /// Raises the request's score by the fields from `first` on, and says whether they did.
    pub(super) async fn score(&mut self, first: usize) -> bool {
        let (Some(model), request) = (&self.chosen.profile().model, &self.request) else {
            return false;
        };
        let (mut observer, mut worst) = (Observer::new(request), None);
        let mut score = request.anomaly.as_ref().map(|anomaly| anomaly.score);
        for (index, field) in (0..).zip(request.fields()).skip(first) {
            let Some(seen) = observer.observe(request, index, field) else {
                continue;
            };
            let (name, value) = (request.name(field), request.value(field));
            let rating = model.rate(&seen, name);
            if Some(rating.score()) > score {
                (score, worst) = (Some(rating.score()), Some((rating, field)));
            }
            (self.findings.evidence).observe(|| (seen, Features::of(name)));
            turns::after(value.len() / 4 + turns::PER_FIELD).await;
        }
        let Some((rating, field)) = worst else {
            return false;
        };
        let mut anomaly = Anomaly {
            score: rating.score(),
            ..Anomaly::default()
        };
        if rating.is_notable() {
            let label = request.label(field);
            // The kinds of a password's characters are a part of it.
            anomaly.reason = match mask::may_quote(&label, request.value(field)) {
                true => rating.reason(),
                false => mask::MASK.to_owned(),
            };
            anomaly.field = mask::label(&label);
        }
        self.request.anomaly = Some(Box::new(anomaly));
        true
    }
}

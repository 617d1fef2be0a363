//! What the report needs to know of one request. It holds no secret of the request.

use redan_config::text::visible;
use redan_engine::Finding;
use redan_engine::anomaly::Anomaly;

use crate::Verdict;
use crate::recording::{MissingPart, Request};
use crate::simulator::{Evaluation, Retain, Simulator};

pub struct Outcome<'a> {
    pub time: Option<i64>,
    pub gaps: Vec<MissingPart>,
    /// The method, the host and the path, if the request may become an example.
    pub request: String,
    pub new: Handling<'a>,
    pub old: Option<Handling<'a>>,
}

pub struct Handling<'a> {
    pub verdict: Verdict,
    pub route: Option<&'a str>,
    pub profile: Option<String>,
    pub refusal: Option<(u16, &'a str)>,
    /// Without those of the rules that keep the score.
    pub findings: Vec<Finding>,
    pub anomaly: Option<Anomaly>,
}

impl<'a> Outcome<'a> {
    pub fn of(request: Request, new: &Simulator<'a>, old: Option<&Simulator<'a>>) -> Self {
        let evaluation = new.rule(&request, Retain::Findings);
        let old = old
            .map(|simulator| Handling::of(&simulator.rule(&request, Retain::Findings), simulator));
        let new = Handling::of(&evaluation, new);
        let is_notable = [&new].into_iter().chain(&old).any(|fate| {
            fate.verdict != Verdict::Pass
                || fate
                    .anomaly
                    .as_ref()
                    .is_some_and(|own| !own.field.is_empty())
        });
        Self {
            request: if is_notable {
                evaluation.described(&request)
            } else {
                String::new()
            },
            time: request.time,
            gaps: request.gaps,
            new,
            old,
        }
    }
}

impl<'a> Handling<'a> {
    fn of(evaluation: &Evaluation<'a>, simulator: &Simulator<'a>) -> Self {
        let profile = evaluation.profile();
        let all = evaluation
            .exchange
            .as_ref()
            .map_or(&[][..], |exchange| exchange.findings());
        let detects = |finding: &&Finding| {
            !simulator
                .gateway
                .keeps_score(profile.unwrap_or_default(), &finding.rule)
        };
        let mut findings: Vec<_> = all.iter().filter(detects).cloned().collect();
        if findings.is_empty() && evaluation.verdict().is_objection() {
            findings = all.to_vec();
        }
        Self {
            verdict: evaluation.verdict(),
            route: evaluation.route,
            profile: profile.map(str::to_owned),
            refusal: evaluation.refusal,
            findings,
            anomaly: (evaluation.exchange.as_ref()).and_then(|own| own.anomaly().cloned()),
        }
    }

    /// The rules, each once, or the gateway's reason.
    pub fn causes(&self) -> Vec<String> {
        match self.refusal {
            Some((status, reason)) => vec![format!("{status} {reason}")],
            None => self.distinct(|finding| &finding.rule),
        }
    }

    pub fn fields(&self) -> Vec<String> {
        self.distinct(|finding| &finding.field)
    }

    fn distinct(&self, part: fn(&Finding) -> &String) -> Vec<String> {
        let parts = self
            .findings
            .iter()
            .map(part)
            .filter(|text| !text.is_empty());
        let mut texts: Vec<_> = parts.map(visible).collect();
        texts.sort();
        texts.dedup();
        texts
    }
}

//! What the report needs to know of one request. It holds no secret of the request.

use redan_engine::Finding;

use crate::judge::{Detail, Judge, Ruling, Verdict};
use crate::recording::{Gap, Request};
use crate::terminal::visible;

pub struct Outcome<'a> {
    pub time: Option<i64>,
    pub gaps: Vec<Gap>,
    /// The method, the host and the path, if the request may become an example.
    pub request: String,
    pub new: Fate<'a>,
    pub old: Option<Fate<'a>>,
}

pub struct Fate<'a> {
    pub verdict: Verdict,
    pub route: Option<&'a str>,
    pub profile: Option<String>,
    pub refusal: Option<(u16, &'a str)>,
    /// Without those of the rules that keep the score.
    pub findings: Vec<Finding>,
}

impl<'a> Outcome<'a> {
    pub fn of(request: Request, new: &Judge<'a>, old: Option<&Judge<'a>>) -> Self {
        let ruling = new.rule(&request, Detail::Findings);
        let old = old.map(|judge| Fate::of(&judge.rule(&request, Detail::Findings), judge));
        let new = Fate::of(&ruling, new);
        let is_notable = [&new]
            .into_iter()
            .chain(&old)
            .any(|fate| fate.verdict != Verdict::Pass);
        Self {
            request: if is_notable {
                ruling.described(&request)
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

impl<'a> Fate<'a> {
    fn of(ruling: &Ruling<'a>, judge: &Judge<'a>) -> Self {
        let profile = ruling.profile();
        let all = ruling
            .exchange
            .as_ref()
            .map_or(&[][..], |exchange| exchange.findings());
        let detects = |finding: &&Finding| {
            !judge
                .rulebook
                .keeps_score(profile.unwrap_or_default(), &finding.rule)
        };
        let mut findings: Vec<_> = all.iter().filter(detects).cloned().collect();
        if findings.is_empty() && ruling.verdict().is_objection() {
            findings = all.to_vec();
        }
        Self {
            verdict: ruling.verdict(),
            route: ruling.route,
            profile: profile.map(str::to_owned),
            refusal: ruling.refusal,
            findings,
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

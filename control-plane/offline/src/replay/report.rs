//! The sums of a replay. This is also the form of `--json`.

use std::collections::BTreeMap;

use redan_config::text::{counted, printable, visible};
use serde::Serialize;

use super::outcome::{Handling, Outcome};
use super::scores::Scores;
use crate::Verdict;
use crate::page::Counts;
use crate::page::Timeline;
use crate::recording::{MissingPart, Place, Unreadable};
use crate::simulator::GatewayModel;

const EXAMPLES: usize = 3;

/// What `redan replay` prints, as text, JSON or HTML.
#[derive(Default, Serialize)]
pub struct Report {
    pub policy: String,
    pub against: Option<String>,
    pub requests: u64,
    pub verdicts: BTreeMap<Verdict, u64>,
    /// Of the requests that the WAF would block, in shadow mode too.
    pub blocked_by_rule: Counts,
    pub blocked_by_route: Counts,
    pub blocked_by_field: Counts,
    /// Of those that pass.
    pub logged_by_rule: Counts,
    pub refused_by_reason: Counts,
    pub requests_by_route: Counts,
    pub rules: BTreeMap<String, RuleFacts>,
    #[serde(skip_serializing_if = "Scores::is_empty")]
    pub anomaly: Scores,
    pub changes: Vec<Change>,
    /// `OLD -> NEW`, for requests that come under another WAF profile.
    pub profile_changes: Counts,
    pub timeline: Timeline,
    /// How many requests were recorded without each part.
    pub lacking: BTreeMap<MissingPart, u64>,
    pub assumed_host: String,
    pub skipped: Counts,
    pub unreadable: Unreadable,
}

#[derive(Serialize)]
pub struct RuleFacts {
    pub message: String,
    pub examples: Vec<Example>,
}

#[derive(Serialize)]
pub struct Change {
    pub from: Verdict,
    pub to: Verdict,
    pub requests: u64,
    /// The rules or reasons of the stricter of the two verdicts.
    pub by_cause: Counts,
    pub examples: Vec<Example>,
}

#[derive(Serialize)]
pub struct Example {
    pub place: String,
    pub request: String,
    pub field: String,
    /// Masked as in an audit record.
    pub detail: String,
}

impl Report {
    pub(super) fn new(policy: &GatewayModel, against: Option<&GatewayModel>) -> Self {
        let name = |gateway: &GatewayModel| printable(&gateway.path.to_string_lossy());
        Self {
            policy: name(policy),
            against: against.map(name),
            assumed_host: printable(&policy.host),
            ..Self::default()
        }
    }

    pub fn count(&self, verdict: Verdict) -> u64 {
        self.verdicts.get(&verdict).copied().unwrap_or_default()
    }

    /// In shadow mode too.
    pub fn blocked(&self) -> u64 {
        self.count(Verdict::Block) + self.count(Verdict::Challenge) + self.count(Verdict::Shadow)
    }

    pub(super) fn add(&mut self, place: &Place, outcome: Outcome<'_>, policy: &GatewayModel) {
        let fate = &outcome.new;
        self.requests += 1;
        *self.verdicts.entry(fate.verdict).or_default() += 1;
        for gap in &outcome.gaps {
            *self.lacking.entry(*gap).or_default() += 1;
        }
        if let Some(time) = outcome.time {
            self.timeline.add(time, fate.verdict.is_objection());
        }
        let route = fate.route.unwrap_or("(no route)");
        self.requests_by_route.add(route);
        let by_cause = match fate.verdict {
            Verdict::Pass => &mut self.logged_by_rule,
            Verdict::Refuse => &mut self.refused_by_reason,
            Verdict::Shadow | Verdict::Challenge | Verdict::Block => {
                self.blocked_by_route.add(route);
                fate.fields()
                    .iter()
                    .for_each(|field| self.blocked_by_field.add(field));
                &mut self.blocked_by_rule
            }
        };
        fate.causes().iter().for_each(|cause| by_cause.add(cause));
        self.add_rules(place, &outcome, policy);
        if let Some(anomaly) = &fate.anomaly {
            self.anomaly.add(fate.verdict, anomaly, &outcome.request);
        }
        if let Some(old) = &outcome.old {
            self.compare(place, &outcome.request, old, fate);
        }
    }

    fn add_rules(&mut self, place: &Place, outcome: &Outcome<'_>, policy: &GatewayModel) {
        let fate = &outcome.new;
        for finding in &fate.findings {
            let facts = self.rules.entry(finding.rule.clone()).or_insert_with(|| {
                let source =
                    policy.source(fate.profile.as_deref().unwrap_or_default(), &finding.rule);
                let description = source.and_then(|source| source.description.as_ref());
                RuleFacts {
                    message: visible(description.unwrap_or(&finding.message)),
                    examples: Vec::new(),
                }
            });
            if fate.verdict.is_objection() && facts.examples.len() < EXAMPLES {
                let example = Example::new(place, &outcome.request, Some(finding));
                if facts
                    .examples
                    .iter()
                    .all(|known| known.place != example.place)
                {
                    facts.examples.push(example);
                }
            }
        }
    }

    fn compare(&mut self, place: &Place, request: &str, old: &Handling<'_>, new: &Handling<'_>) {
        if old.profile != new.profile && old.refusal.is_none() && new.refusal.is_none() {
            let [old, new] = [old, new].map(|fate| fate.profile.as_deref().unwrap_or("no WAF"));
            self.profile_changes
                .add(&printable(&format!("{old} -> {new}")));
        }
        let (from, to) = (old.verdict, new.verdict);
        if from == to {
            return;
        }
        let place_in_list = self
            .changes
            .binary_search_by_key(&(from, to), |change| (change.from, change.to));
        let index = place_in_list.unwrap_or_else(|index| {
            let change = Change {
                from,
                to,
                requests: 0,
                by_cause: Counts::default(),
                examples: Vec::new(),
            };
            self.changes.insert(index, change);
            index
        });
        let (change, stricter) = (&mut self.changes[index], if to > from { new } else { old });
        change.requests += 1;
        stricter
            .causes()
            .iter()
            .for_each(|cause| change.by_cause.add(cause));
        if change.examples.len() < EXAMPLES {
            change
                .examples
                .push(Example::new(place, request, stricter.findings.first()));
        }
    }

    /// What the recording lacked, and what was done about it.
    pub fn caveats(&self) -> Vec<String> {
        let lacking = self.lacking.iter().map(|(gap, count)| {
            let consequence = match gap {
                MissingPart::Body => "No rule saw one.".to_owned(),
                MissingPart::Headers => {
                    "Rules saw only those in the log, and no cookies.".to_owned()
                }
                MissingPart::Query => {
                    "Redan logs it with `query = true`, and nginx as `$request_uri`.".to_owned()
                }
                MissingPart::Host => {
                    format!("{} was assumed; --host sets another.", self.assumed_host)
                }
            };
            format!(
                "{} lacked {}. {consequence}",
                counted(*count, "request"),
                gap.what()
            )
        });
        let skipped = self.skipped.ranked().into_iter();
        lacking
            .chain(skipped.map(|(what, count)| format!("Passed over {what}: {count}.")))
            .collect()
    }

    pub fn message(&self, rule: &str) -> &str {
        self.rules.get(rule).map_or("", |facts| &facts.message)
    }
}

impl Example {
    fn new(place: &Place, request: &str, finding: Option<&redan_engine::Finding>) -> Self {
        Self {
            place: place.to_string(),
            request: request.to_owned(),
            field: finding
                .map(|finding| visible(&finding.field))
                .unwrap_or_default(),
            detail: finding
                .map(|finding| format!("{:.160}", visible(&finding.detail)))
                .unwrap_or_default(),
        }
    }
}

impl Change {
    pub fn title(&self) -> String {
        let past = match self.from {
            Verdict::Pass => "passed",
            Verdict::Shadow => "flagged in shadow mode",
            Verdict::Challenge => "challenged",
            Verdict::Block => "blocked",
            Verdict::Refuse => "refused",
        };
        let present = match self.to {
            Verdict::Pass => "now passing",
            Verdict::Shadow => "now flagged in shadow mode",
            Verdict::Challenge => "now challenged",
            Verdict::Block => "now blocked",
            Verdict::Refuse => "now refused",
        };
        format!("{past} before, {present}")
    }
}

/// `2.5%`, with as many digits as it takes not to show something as nothing.
pub fn share(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        percent if part == 0 || part == whole => format!("{percent:.0}%"),
        ..0.01 => "<0.01%".to_owned(),
        99.99.. => ">99.99%".to_owned(),
        percent @ 1.0..99.0 => format!("{percent:.1}%"),
        percent => format!("{percent:.2}%"),
    }
}

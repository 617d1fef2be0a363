//! `redan tune`: the exclusions that known-good traffic needs.
//!
//! Each blocked request gives its own narrowest exclusions, `needs` gathers those, `paths` finds
//! patterns for them, and a second pass tries the result on the same traffic.

mod needs;
mod paths;
mod text;

use std::collections::BTreeMap;
use std::path::PathBuf;

use redan_config::text::visible;
use serde::Serialize;

use crate::recording::{self, Event, MissingPart, Record, Request, Unreadable};
use crate::simulator::{GatewayModel, Remedy, Retain, Simulator};
use needs::{Case, Needs, Proposal};

/// What `redan tune` prints, as text or as JSON.
#[derive(Default, Serialize)]
pub struct Advice {
    pub requests: u64,
    pub events: u64,
    /// Requests and events that are blocked, or would be.
    pub blocked: u64,
    pub proposals: Vec<Proposal>,
    /// Why no exclusion helps, and for how many.
    pub obstacles: BTreeMap<String, u64>,
    /// Of the requests, with the proposals applied. None if they could not be read twice.
    pub still_blocked: Option<u64>,
    pub lacking: BTreeMap<MissingPart, u64>,
    /// Refused before the WAF, or no request at all.
    pub passed_over: u64,
    pub unreadable: Unreadable,
}

enum Seen {
    Request(Vec<MissingPart>, Option<Case>),
    Event(Option<Case>),
    Other,
}

pub fn run(gateway: &GatewayModel, files: &[PathBuf]) -> anyhow::Result<Advice> {
    let mut judges = recording::workers(|| Simulator::new(gateway))?;
    let (mut advice, mut needs) = (Advice::default(), Needs::default());
    let examine = |simulator: &mut Simulator<'_>, record| match record {
        Record::Request(request) => of_request(simulator, request),
        Record::Event(event) => Seen::Event(of_event(&event, gateway)),
        Record::Other(_) => Seen::Other,
    };
    let unreadable = recording::for_each(files, &mut judges, examine, |place, seen| {
        if let Some(case) = advice.count(seen) {
            advice.blocked += 1;
            if let Err(obstacle) = needs.add(place, case) {
                *advice.obstacles.entry(obstacle).or_default() += 1;
            }
        }
    })?;
    advice.unreadable = unreadable;
    advice.proposals = needs.proposals(gateway);
    if advice.requests > 0 && files.iter().all(|file| file.is_file()) {
        advice.still_blocked = Some(try_out(&advice.proposals, &mut judges, files)?);
    }
    Ok(advice)
}

impl Advice {
    fn count(&mut self, seen: Seen) -> Option<Case> {
        match seen {
            Seen::Request(gaps, case) => {
                self.requests += 1;
                gaps.into_iter()
                    .for_each(|gap| *self.lacking.entry(gap).or_default() += 1);
                case
            }
            Seen::Event(case) => {
                self.events += 1;
                case
            }
            Seen::Other => {
                self.passed_over += 1;
                None
            }
        }
    }
}

fn of_request(simulator: &mut Simulator<'_>, request: Request) -> Seen {
    let evaluation = simulator.rule(&request, Retain::Findings);
    if evaluation.refusal.is_some() {
        return Seen::Other;
    }
    let Some(exchange) = evaluation
        .exchange
        .as_ref()
        .filter(|_| evaluation.verdict().is_objection())
    else {
        return Seen::Request(request.gaps, None);
    };
    let findings = exchange.findings().iter();
    let details = findings
        .map(|f| (f.rule.clone(), f.message.clone(), f.detail.clone()))
        .collect();
    let (profile, route) = (
        exchange.chosen().profile().name.clone(),
        evaluation.route.unwrap_or_default().to_owned(),
    );
    let described = evaluation.described(&request);
    let case = simulator.remedy(evaluation, &request).map(|remedy| Case {
        profile,
        route,
        client: request.client,
        request: described,
        details,
        remedy,
    });
    Seen::Request(request.gaps, case)
}

fn of_event(event: &Event, gateway: &GatewayModel) -> Option<Case> {
    let matches = event.matches.iter();
    event.verdict().is_objection().then(|| Case {
        profile: event.profile.clone(),
        route: event.route.clone(),
        client: event.client,
        request: format!(
            "{:.300}",
            visible(format!("{} {}{}", event.method, event.host, event.path))
        ),
        details: matches
            .map(|m| (m.rule.clone(), m.message.clone(), m.detail.clone()))
            .collect(),
        remedy: match gateway.has_profile(&event.profile) {
            true => Remedy::guess(event, gateway),
            false => Remedy::None("the record's profile is on no route of this file".to_owned()),
        },
    })
}

fn try_out(
    proposals: &[Proposal],
    judges: &mut [Simulator<'_>],
    files: &[PathBuf],
) -> anyhow::Result<u64> {
    for simulator in &mut *judges {
        for proposal in proposals {
            simulator.exempt(&proposal.profile, &proposal.exclusion)?;
        }
    }
    let is_blocked = |simulator: &mut Simulator<'_>, record| match record {
        Record::Request(request) => simulator
            .rule(&request, Retain::Findings)
            .verdict()
            .is_objection(),
        Record::Event(_) | Record::Other(_) => false,
    };
    let mut blocked = 0;
    recording::for_each(files, judges, is_blocked, |_, is_blocked| {
        blocked += u64::from(is_blocked)
    })?;
    Ok(blocked)
}

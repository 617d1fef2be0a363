//! `redan tune`: the exclusions that known-good traffic needs.
//!
//! Each blocked request gives its own narrowest exclusions, `needs` gathers those, `paths` finds
//! patterns for them, `work` widens them to the next request of their kind, and a second pass tries the result on the same traffic.

mod needs;
mod paths;
mod text;
mod work;
mod write;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;

use redan_config::text::visible;
use serde::Serialize;

use crate::recording::{self, Event, MissingPart, Record, Request, Unreadable};
use crate::simulator::{GatewayModel, Remedy, Retain, Simulator};
pub use needs::{Breadth, Proposal};
use needs::{Case, Detail, Needs};
pub use write::write;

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

pub fn run(gateway: &GatewayModel, files: &[PathBuf], breadth: Breadth) -> anyhow::Result<Advice> {
    let mut judges = recording::workers(|| Simulator::new(gateway))?;
    let (mut advice, mut needs) = (Advice::default(), Needs::new(breadth));
    let examine = |simulator: &mut Simulator<'_>, record| match record {
        Record::Request(request) => of_request(simulator, request),
        Record::Event(event) => Seen::Event(of_event(&event, gateway)),
        Record::Other(_) => Seen::Other,
    };
    let unreadable = recording::for_each(files, &mut judges, examine, |place, seen| {
        advice.note(seen, place, &mut needs);
    })?;
    advice.unreadable = unreadable;
    advice.proposals = needs.proposals(gateway);
    if advice.requests > 0 && files.iter().all(|file| file.is_file()) {
        advice.still_blocked = Some(try_out(&advice.proposals, &mut judges, files)?);
    }
    Ok(advice)
}

/// The same for events that are at hand, as from a running instance.
pub fn of_events(gateway: &GatewayModel, events: &[Event], breadth: Breadth) -> Advice {
    let (mut advice, mut needs) = (Advice::default(), Needs::new(breadth));
    for event in events {
        let seen = Seen::Event(of_event(event, gateway));
        advice.note(seen, &visible(&event.request_id), &mut needs);
    }
    advice.proposals = needs.proposals(gateway);
    advice
}

impl Advice {
    fn note(&mut self, seen: Seen, place: &dyn Display, needs: &mut Needs) {
        if let Some(case) = self.count(seen) {
            self.blocked += 1;
            if let Some(obstacle) = needs.add(place, case) {
                *self.obstacles.entry(obstacle).or_default() += 1;
            }
        }
    }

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
        .map(|f| Detail::new(&f.rule, &f.category, &f.message, &f.detail))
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
        request: event.request(),
        details: matches
            .map(|m| Detail::new(&m.rule, &m.category, &m.message, &m.detail))
            .collect(),
        remedy: match gateway.has_profile(&event.profile) {
            true => Remedy::guess(event, gateway),
            false => Remedy::none("the record's profile is on no route of this file".to_owned()),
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

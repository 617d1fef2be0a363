//! Finds the narrowest exclusions that let a request pass, by trying them.

use std::collections::BTreeSet;

use redan_compiler::CustomAction;
use redan_engine::plan::Binding;
use redan_engine::{Exchange, Gate, Plan};

use super::{Evaluation, FieldExclusion, GatewayModel, Retain, Simulator};
use crate::recording::{Event, Request};

/// A block ends the inspection, so each round may uncover the next finding.
const MAX_ROUNDS: usize = 32;
const MAX_EXEMPTIONS: usize = 128;

#[derive(Default)]
pub struct Remedy {
    /// With all of these the request passes, unless there is an obstacle.
    pub exclusions: Vec<FieldExclusion>,
    /// Why exclusions do not help.
    pub obstacle: Option<String>,
}

impl Simulator<'_> {
    /// Nothing if the WAF has no objection. No other ruling of this judge may be held meanwhile.
    pub fn remedy(&mut self, mut evaluation: Evaluation<'_>, request: &Request) -> Option<Remedy> {
        let is_needed = evaluation.verdict().is_objection();
        let exchange = evaluation.exchange.take().filter(|_| is_needed);
        let binding = exchange?.chosen().binding();
        Some(self.search(binding, &evaluation, request))
    }

    fn search(
        &mut self,
        binding: Binding,
        evaluation: &Evaluation<'_>,
        request: &Request,
    ) -> Remedy {
        let (mut chosen, mut rounds) = (Vec::new(), 0..MAX_ROUNDS);
        while let Some(objection) = self.try_with(&chosen, binding, evaluation, request) {
            let mut fresh: Vec<_> = (objection.exemptions.iter())
                .filter(|exclusion| !chosen.contains(*exclusion))
                .cloned()
                .collect();
            if fresh.is_empty() {
                // Excluding the field did not stop the rule.
                let whole = objection
                    .exemptions
                    .into_iter()
                    .map(|e| FieldExclusion { field: None, ..e });
                fresh.extend(whole.filter(|exclusion| !chosen.contains(exclusion)));
            }
            fresh.dedup();
            if fresh.is_empty() {
                return Remedy::none(objection.obstacle);
            }
            chosen.extend(fresh);
            if rounds.next().is_none() || chosen.len() > MAX_EXEMPTIONS {
                return Remedy::none("too many fields and rules match".to_owned());
            }
        }
        // From the end, so that the wider ones are the first to go.
        for position in (0..chosen.len()).rev() {
            let spare = chosen.remove(position);
            if chosen.is_empty()
                || self
                    .try_with(&chosen, binding, evaluation, request)
                    .is_some()
            {
                chosen.insert(position, spare);
            }
        }
        Remedy {
            exclusions: chosen,
            obstacle: None,
        }
    }

    fn try_with(
        &mut self,
        exemptions: &[FieldExclusion],
        binding: Binding,
        evaluation: &Evaluation<'_>,
        request: &Request,
    ) -> Option<Objection> {
        let own = self.exclusions(binding).len();
        let added = exemptions
            .iter()
            .filter_map(|e| e.exclusion().compiled().ok());
        self.exclusions(binding).extend(added);
        let (_, exchange) = self.inspect(evaluation, request, Retain::Evidence);
        let objection = (exchange
            .filter(|exchange| exchange.status().is_some() && exchange.challenge().is_none()))
        .map(|exchange| Objection::of(&exchange, self.gateway));
        self.exclusions(binding).truncate(own);
        objection
    }

    fn exclusions(&mut self, binding: Binding) -> &mut Vec<redan_engine::exclusion::Exclusion> {
        let plan = Plan::edit(&mut self.plan).expect("no ruling is held");
        &mut plan.profiles[binding.profile].exclusions
    }
}

struct Objection {
    exemptions: Vec<FieldExclusion>,
    /// What to say if they do not help.
    obstacle: String,
    /// That is a setting or a custom rule, which blocks whatever is excluded.
    is_decisive: bool,
}

impl Objection {
    fn of(exchange: &Exchange, gateway: &GatewayModel) -> Self {
        let fields = |rule: &str| {
            let pieces = exchange.evidence().filter(|piece| piece.rule == rule);
            pieces.filter_map(|piece| piece.field.as_deref()).collect()
        };
        let (profile, path) = (&exchange.chosen().profile().name, exchange.request().path());
        Self::new(gateway, profile, path, exchange.rules(), fields)
    }

    fn new<'a>(
        gateway: &GatewayModel,
        profile: &str,
        path: &[u8],
        rules: Vec<&str>,
        fields_of: impl Fn(&str) -> Vec<&'a str>,
    ) -> Self {
        let (mut exemptions, mut obstacle, mut is_decisive) = (Vec::new(), None, false);
        for rule in rules
            .into_iter()
            .filter(|rule| *rule != Gate::BodyTruncated.id())
        {
            let gate = Gate::ALL.into_iter().find(|gate| gate.id() == rule);
            let source = gateway.source(profile, rule);
            if let Some((gate, setting)) = gate.and_then(|gate| Some((gate, gate.setting()?))) {
                let route = match gate {
                    Gate::BodyMalformed => ", or give the route `bodies = \"files\"`",
                    Gate::BodySize => ", in the profile or on the route",
                    _ => "",
                };
                obstacle = Some(format!(
                    "`{rule}` judges the whole request; change `{setting}`{route}"
                ));
                is_decisive |= gateway.blocks_on(profile, gate);
            } else if let Some(action) = gateway.custom_action(profile, rule) {
                if action == CustomAction::Block {
                    obstacle = Some(format!(
                        "`{rule}` is a custom rule; change its `when` or `unless`"
                    ));
                    is_decisive = true;
                }
            } else if gate.is_none() && source.is_none() {
                obstacle = Some("a rule of the record is not in this profile".to_owned());
            } else if !source.is_some_and(|source| source.keeps_score) {
                let fields = fields_of(rule);
                let whole = fields.is_empty().then_some(None);
                let fields = fields.into_iter().map(Some).chain(whole);
                exemptions.extend(fields.map(|field| FieldExclusion::new(rule, field, path)));
            }
        }
        // A chain's first link is what it looks for, and the others only say where.
        let mut seen = BTreeSet::new();
        exemptions.retain(|exclusion| seen.insert(exclusion.clone()));
        exemptions.sort_by_key(|exclusion| exclusion.field.is_none());
        let otherwise = match exemptions.is_empty() {
            true => "only rules that keep the score were logged, and none of those may go",
            false => "no exclusion applies to a path with `..`",
        };
        Self {
            exemptions,
            is_decisive,
            obstacle: obstacle.unwrap_or(otherwise.to_owned()),
        }
    }
}

impl Remedy {
    pub fn none(obstacle: String) -> Self {
        Self {
            exclusions: Vec::new(),
            obstacle: Some(obstacle),
        }
    }

    /// From an audit record alone, so with no way to try it.
    pub fn guess(event: &Event, gateway: &GatewayModel) -> Self {
        let rules = event
            .matches
            .iter()
            .map(|found| found.rule.as_str())
            .collect();
        let fields = |rule: &str| {
            let matches = event.matches.iter().filter(|found| found.rule == rule);
            matches
                .map(|found| found.field.as_str())
                .filter(|field| !field.is_empty())
                .collect()
        };
        let objection = Objection::new(
            gateway,
            &event.profile,
            event.path.as_bytes(),
            rules,
            fields,
        );
        let is_plain = redan_routing::path_readings(event.path.as_bytes()).is_some_and(|all| {
            all.iter()
                .all(|path| !path.windows(3).any(|part| part == b"/.."))
        });
        let is_valid =
            |exclusion: &FieldExclusion| is_plain && exclusion.exclusion().compiled().is_ok();
        match !objection.exemptions.is_empty() && objection.exemptions.iter().all(is_valid) {
            true => Self {
                exclusions: objection.exemptions,
                obstacle: objection.is_decisive.then_some(objection.obstacle),
            },
            false => Self::none(objection.obstacle),
        }
    }
}

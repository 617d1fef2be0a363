//! Gathers the exclusions of single requests into proposals, each with its evidence.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use redan_compiler::Exclusion;
use redan_config::text::visible;
use serde::Serialize;

use super::paths::Paths;
use crate::recording::Place;
use crate::simulator::{GatewayModel, Remedy, cautions};

/// Good traffic needs a few dozen. Clients choose the names of fields, so there must be an end.
const MAX_NEEDS: usize = 5000;
/// Enough to tell one client from many.
pub const MAX_CLIENTS: usize = 100;

/// A blocked request.
pub struct Case {
    pub profile: String,
    pub route: String,
    pub client: Option<IpAddr>,
    pub request: String,
    /// The rule, its message and what it logged.
    pub details: Vec<(String, String, String)>,
    pub remedy: Remedy,
}

/// The profile, the route, the field and the rule.
type Key = (String, String, Option<String>, String);

#[derive(Default)]
pub struct Needs(BTreeMap<Key, (Evidence, Paths)>);

#[derive(Serialize)]
pub struct Proposal {
    pub profile: String,
    pub route: String,
    #[serde(flatten)]
    pub exclusion: Exclusion,
    /// One for each rule.
    pub evidence: Vec<Evidence>,
    pub warnings: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Evidence {
    pub rule: String,
    pub message: String,
    pub requests: u64,
    /// The first hundred.
    pub clients: BTreeSet<IpAddr>,
    /// The first request: its place in the recording, itself, and what the rule logged of it.
    pub place: String,
    pub request: String,
    pub detail: String,
}

impl Needs {
    /// Fails with the reason why the case gives no exclusion.
    pub fn add(&mut self, place: &Place, case: Case) -> Result<(), String> {
        let exemptions = match case.remedy {
            Remedy::Exclude(exemptions) => exemptions,
            Remedy::None(obstacle) => return Err(obstacle),
        };
        for exclusion in exemptions {
            let key = (
                case.profile.clone(),
                case.route.clone(),
                exclusion.field,
                exclusion.rule,
            );
            if self.0.len() == MAX_NEEDS && !self.0.contains_key(&key) {
                return Err(format!("more than {MAX_NEEDS} exclusions would be needed"));
            }
            let (evidence, paths) = self.0.entry(key).or_insert_with_key(|(.., rule)| {
                let evidence = Evidence {
                    rule: rule.clone(),
                    place: place.to_string(),
                    request: case.request.clone(),
                    ..Evidence::default()
                };
                (evidence, Paths::default())
            });
            if let Some((_, message, detail)) = case
                .details
                .iter()
                .find(|(rule, ..)| *rule == evidence.rule)
                && evidence.requests == 0
            {
                evidence.message = format!("{:.160}", visible(message));
                evidence.detail = format!("{:.160}", visible(detail));
            }
            evidence.requests += 1;
            if evidence.clients.len() < MAX_CLIENTS {
                evidence.clients.extend(case.client);
            }
            paths.add(&exclusion.path, case.client);
        }
        Ok(())
    }

    /// Rules that are off for the same field on the same paths share one.
    pub fn proposals(self, gateway: &GatewayModel) -> Vec<Proposal> {
        let mut merged = BTreeMap::<_, Vec<Evidence>>::new();
        for ((profile, route, field, rule), (mut evidence, paths)) in self.0 {
            let source = gateway.source(&profile, &rule);
            if let Some(description) = source.and_then(|source| source.description.as_ref()) {
                evidence.message = visible(description);
            }
            merged
                .entry((profile, route, field, paths.patterns()))
                .or_default()
                .push(evidence);
        }
        let proposals = merged
            .into_iter()
            .map(|((profile, route, field, paths), evidence)| {
                let path = paths.iter().map(|(pattern, _)| pattern.clone()).collect();
                let rule = evidence
                    .iter()
                    .map(|evidence| evidence.rule.clone())
                    .collect();
                let exclusion = Exclusion {
                    rule,
                    field: field.into_iter().collect(),
                    path,
                };
                Proposal {
                    profile,
                    route,
                    warnings: warnings(&exclusion, &evidence, &paths),
                    exclusion,
                    evidence,
                }
            });
        proposals.collect()
    }
}

fn warnings(exclusion: &Exclusion, evidence: &[Evidence], paths: &[(String, bool)]) -> Vec<String> {
    let lone = paths.iter().filter(|(_, is_lone)| *is_lone);
    let lone = Vec::from_iter(lone.map(|(pattern, _)| pattern.as_str())).join(", ");
    let is_anonymous = evidence.iter().any(|evidence| evidence.clients.is_empty());
    let about_clients = [
        (!lone.is_empty())
            .then(|| format!("on {lone}, this rests on one client, who may be an attacker")),
        is_anonymous.then(|| "the recording names no client, so this may rest on one".to_owned()),
    ];
    about_clients
        .into_iter()
        .flatten()
        .chain(cautions(exclusion))
        .collect()
}

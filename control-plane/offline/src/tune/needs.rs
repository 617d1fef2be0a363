//! Gathers the exclusions of single requests into proposals, each with its evidence.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::net::IpAddr;

use redan_compiler::Exclusion;
use redan_config::text::visible;
use serde::Serialize;

use super::paths::Paths;
use super::work;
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
    pub details: Vec<Detail>,
    pub remedy: Remedy,
}

/// What a rule has logged, fit for a terminal.
pub struct Detail {
    rule: String,
    category: String,
    message: String,
    text: String,
}

impl Detail {
    pub fn new(rule: &str, category: &str, message: &str, text: &str) -> Self {
        Self {
            rule: rule.to_owned(),
            category: category.to_ascii_lowercase(),
            message: format!("{:.160}", visible(message)),
            text: format!("{:.160}", visible(text)),
        }
    }
}

/// How much an exclusion covers besides the requests that called for it.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Breadth {
    /// The same field in the same work elsewhere: all attacks for authored text, else the categories that matched
    Field,
    /// The same field in the same work elsewhere, for the rules that matched
    Rule,
    /// The rules that matched, on the paths that were recorded
    Exact,
}

/// The profile, the route, the field and the rule.
type Key = (String, String, Option<String>, String);

pub struct Needs {
    breadth: Breadth,
    all: BTreeMap<Key, (Evidence, Paths)>,
}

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
    pub category: String,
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
    pub fn new(breadth: Breadth) -> Self {
        let all = BTreeMap::new();
        Self { breadth, all }
    }

    /// Returns the reason why the case's exclusions are not enough, if they are not.
    pub fn add(&mut self, place: &dyn Display, case: Case) -> Option<String> {
        let mut counted = BTreeSet::new();
        for exclusion in case.remedy.exclusions {
            let path = match self.breadth {
                Breadth::Exact => exclusion.path,
                _ => work::path_pattern(&exclusion.path, &case.route, exclusion.field.as_deref()),
            };
            let field = match self.breadth {
                Breadth::Field => exclusion.field.map(work::field_pattern),
                _ => exclusion.field,
            };
            let key = (
                case.profile.clone(),
                case.route.clone(),
                field,
                exclusion.rule,
            );
            if !counted.insert(key.clone()) {
                continue;
            }
            if self.all.len() == MAX_NEEDS && !self.all.contains_key(&key) {
                return Some(format!("more than {MAX_NEEDS} exclusions would be needed"));
            }
            let (evidence, paths) = self.all.entry(key).or_insert_with_key(|(.., rule)| {
                let evidence = Evidence {
                    rule: rule.clone(),
                    place: place.to_string(),
                    request: case.request.clone(),
                    ..Evidence::default()
                };
                (evidence, Paths::default())
            });
            if let Some(detail) = case.details.iter().find(|own| own.rule == evidence.rule)
                && evidence.requests == 0
            {
                evidence.category.clone_from(&detail.category);
                evidence.message.clone_from(&detail.message);
                evidence.detail.clone_from(&detail.text);
            }
            evidence.requests += 1;
            if evidence.clients.len() < MAX_CLIENTS {
                evidence.clients.extend(case.client);
            }
            paths.add(&path, case.client);
        }
        case.remedy.obstacle
    }

    pub fn proposals(mut self, gateway: &GatewayModel) -> Vec<Proposal> {
        self.drop_repeats_in_referers();
        let is_by_field = self.breadth == Breadth::Field;
        let mut merged = BTreeMap::<_, (Vec<Evidence>, Paths)>::new();
        for ((profile, route, field, rule), (mut evidence, paths)) in self.all {
            let source = gateway.source(&profile, &rule);
            if let Some(description) = source.and_then(|source| source.description.as_ref()) {
                evidence.message = visible(description);
            }
            // The rules of a field share a proposal, or else those that are off on the same paths.
            let own_paths = (!is_by_field || field.is_none()).then(|| paths.clone().patterns());
            let (all, their_paths) = merged
                .entry((profile, route, field, own_paths))
                .or_default();
            all.push(evidence);
            their_paths.absorb(paths);
        }
        let proposal =
            |((profile, route, field, _), (evidence, paths)): (_, (Vec<Evidence>, Paths))| {
                let (field, paths): (Option<String>, _) = (field, paths.patterns());
                let matched =
                    Vec::from_iter(evidence.iter().map(|own| (&*own.rule, &*own.category)));
                let exclusion = Exclusion {
                    rule: work::rules(field.as_deref().filter(|_| is_by_field), &matched),
                    field: field.into_iter().collect(),
                    path: paths.iter().map(|(pattern, _)| pattern.clone()).collect(),
                    ..Exclusion::default()
                };
                Proposal {
                    profile,
                    route,
                    warnings: warnings(&exclusion, &evidence, &paths),
                    exclusion,
                    evidence,
                }
            };
        merged.into_iter().map(proposal).collect()
    }

    /// The exclusion for a page's query also holds for the `Referer` that repeats it.
    fn drop_repeats_in_referers(&mut self) {
        let is_query =
            |field: &Option<String>| field.as_ref().is_some_and(|own| own.starts_with("query:"));
        let in_queries = self.all.keys().filter(|(_, _, field, _)| is_query(field));
        let known = BTreeSet::from_iter(
            in_queries.map(|(profile, .., rule)| (profile.clone(), rule.clone())),
        );
        self.all.retain(|(profile, _, field, rule), _| {
            field.as_deref() != Some("header:referer")
                || !known.contains(&(profile.clone(), rule.clone()))
        });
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

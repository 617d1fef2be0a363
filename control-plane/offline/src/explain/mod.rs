//! `redan explain`: what becomes of one request, and why.

mod curl;
mod decoding;
mod input;
mod text;

use std::collections::BTreeSet;

use redan_config::Inherited;
use redan_config::text::visible;
use redan_engine::anomaly::Anomaly;
use redan_engine::plan::CustomRule;
use redan_engine::{Exchange, Excused, Gate};
use serde::Serialize;

use crate::Verdict;
use crate::recording::{Event, Request};
use crate::simulator::{Evaluation, FieldExclusion, GatewayModel, Remedy, Retain, Simulator};
use decoding::DecodingChain;

pub use input::{RequestArgs, Subject};

/// The Core Rule Set's names for its score, in versions 4 and 3.
const SCORES: [&str; 2] = ["blocking_inbound_anomaly_score", "anomaly_score"];
const THRESHOLD: &str = "inbound_anomaly_score_threshold";

/// What `redan explain` prints, as text or as JSON.
#[derive(Serialize)]
pub struct Explanation {
    request: String,
    /// The path that routes, rules and the upstream see, where it differs.
    resolved_path: Option<String>,
    route: Option<String>,
    inherited: Vec<Inherited>,
    profile: Option<String>,
    presets: Vec<String>,
    verdict: Verdict,
    status: Option<u16>,
    /// Why the gateway refuses it.
    reason: Option<String>,
    matches: Vec<Match>,
    /// The matches that exclusions have let off.
    excused: Vec<Excused>,
    score: Option<Score>,
    #[serde(skip_serializing_if = "Option::is_none")]
    anomaly: Option<Anomaly>,
    cache: Option<Cache>,
    /// Together, they let the request pass.
    exclusions: Vec<FieldExclusion>,
    /// Whether the request was run again with them.
    exclusions_tried: bool,
    /// Why there are none.
    obstacle: Option<String>,
    /// What this cannot tell.
    notes: Vec<String>,
    #[serde(skip)]
    is_cluster: bool,
}

#[derive(Serialize)]
struct Match {
    rule: String,
    category: String,
    message: String,
    file: Option<String>,
    line: Option<usize>,
    keeps_score: bool,
    trails: Vec<DecodingChain>,
}

#[derive(Serialize)]
struct Score {
    inbound: i64,
    threshold: Option<i64>,
}

#[derive(Serialize)]
struct Cache {
    may_serve: bool,
    /// As in `Cache-Status`.
    bypass: Option<&'static str>,
}

impl Explanation {
    pub fn of(subject: &Subject, gateway: &GatewayModel) -> anyhow::Result<Self> {
        match subject {
            Subject::Request(request) => Self::of_request(request, gateway),
            Subject::Event(event) => Self::of_event(event, gateway),
        }
    }

    fn of_request(request: &Request, gateway: &GatewayModel) -> anyhow::Result<Self> {
        let mut simulator = Simulator::new(gateway)?;
        let evaluation = simulator.rule(request, Retain::Evidence);
        let (verdict, normalized) = (evaluation.verdict(), &evaluation.normalized);
        let bypass = gateway.cache_bypass(normalized, request, evaluation.route);
        let (route, inherited) = gateway.inherited(&evaluation, request);
        let mut explanation = Self {
            request: visible(
                [
                    request.method.as_bytes(),
                    b" ",
                    normalized.host(),
                    &request.target,
                ]
                .concat(),
            ),
            resolved_path: (normalized.target() != request.target)
                .then(|| visible(normalized.path())),
            route,
            inherited,
            profile: evaluation.profile().map(str::to_owned),
            presets: gateway.presets(evaluation.profile().unwrap_or_default()),
            excused: evaluation
                .exchange
                .as_ref()
                .map(excused)
                .unwrap_or_default(),
            verdict,
            status: evaluation.status(),
            reason: evaluation.refusal.map(|(_, reason)| reason.to_owned()),
            matches: evaluation
                .exchange
                .iter()
                .flat_map(|exchange| matches(exchange, request, gateway))
                .collect(),
            score: evaluation.exchange.as_ref().and_then(score),
            anomaly: (evaluation.exchange.as_ref()).and_then(|own| own.anomaly().cloned()),
            cache: (matches!(verdict, Verdict::Pass | Verdict::Shadow) && !gateway.is_cluster)
                .then(|| Cache {
                    may_serve: bypass.is_none(),
                    bypass: bypass.map(|bypass| bypass.name()),
                }),
            exclusions: Vec::new(),
            exclusions_tried: true,
            obstacle: None,
            notes: notes(&evaluation, request, gateway),
            is_cluster: gateway.is_cluster,
        };
        let remedy = simulator.remedy(evaluation, request).unwrap_or_default();
        (explanation.exclusions, explanation.obstacle) = (remedy.exclusions, remedy.obstacle);
        Ok(explanation)
    }

    /// A record holds no values, so it can be read out and not run again.
    fn of_event(event: &Event, gateway: &GatewayModel) -> anyhow::Result<Self> {
        let profile = &event.profile;
        anyhow::ensure!(
            gateway.has_profile(profile),
            "no route of this file has the record's profile, `{}`",
            visible(profile)
        );
        let mut matches: Vec<Match> = Vec::new();
        for found in &event.matches {
            if matches.iter().all(|known| known.rule != found.rule) {
                matches.push(Match::new(
                    gateway,
                    profile,
                    &found.rule,
                    &found.category,
                    &found.message,
                ));
            }
            let known = matches.iter_mut().find(|known| known.rule == found.rule);
            known.into_iter().for_each(|known| {
                known
                    .trails
                    .extend(DecodingChain::logged(&found.field, &found.detail))
            });
        }
        let mut notes = vec![
            "An audit record holds no query and no body, so the request was not run again. Give the \
             request itself to see its decoding, and to have the exclusions tried."
                .to_owned(),
        ];
        let live = gateway
            .config
            .waf
            .as_ref()
            .map(|waf| format!("{:012x}", waf.version));
        if live.is_some_and(|live| live != event.policy_version) {
            notes.push(
                "The record comes from another version of the policy than this file's.".to_owned(),
            );
        }
        let verdict = event.verdict();
        let remedy = verdict
            .is_objection()
            .then(|| Remedy::guess(event, gateway));
        let Remedy {
            exclusions,
            obstacle,
        } = remedy.unwrap_or_default();
        Ok(Self {
            request: visible(format!("{} {}{}", event.method, event.host, event.path)),
            resolved_path: None,
            route: Some(event.route.clone()).filter(|route| !route.is_empty()),
            inherited: (gateway.config.inherited.iter())
                .filter(|entry| entry.route == event.route)
                .cloned()
                .collect(),
            profile: Some(profile.clone()),
            presets: gateway.presets(profile),
            excused: Vec::new(),
            verdict,
            status: event.status,
            reason: None,
            matches,
            score: None,
            anomaly: event.anomaly.clone(),
            cache: None,
            exclusions,
            exclusions_tried: false,
            obstacle,
            notes,
            is_cluster: gateway.is_cluster,
        })
    }
}

impl Match {
    fn new(
        gateway: &GatewayModel,
        profile: &str,
        rule: &str,
        category: &str,
        message: &str,
    ) -> Self {
        let source = gateway.source(profile, rule);
        let custom =
            (category == CustomRule::CATEGORY).then(|| "A custom rule of the profile".to_owned());
        let description = source
            .and_then(|source| source.description.clone())
            .or(custom);
        Self {
            rule: rule.to_owned(),
            category: category.to_owned(),
            message: description.unwrap_or(message.to_owned()),
            file: source.map(|source| source.file.clone()),
            line: source.map(|source| source.line),
            keeps_score: source.is_some_and(|source| source.keeps_score),
            trails: Vec::new(),
        }
    }
}

fn matches(exchange: &Exchange, request: &Request, gateway: &GatewayModel) -> Vec<Match> {
    let profile = &exchange.chosen().profile().name;
    let mut seen = BTreeSet::new();
    let firsts = exchange
        .findings()
        .iter()
        .filter(|finding| seen.insert(&finding.rule));
    let explained = firsts.map(|finding| {
        let message = if finding.category == Gate::CATEGORY {
            &finding.detail
        } else {
            &finding.message
        };
        let mut found = Match::new(
            gateway,
            profile,
            &finding.rule,
            &finding.category,
            message.trim_start_matches('*'),
        );
        let mut pieces: Vec<_> = exchange
            .evidence()
            .filter(|piece| piece.rule == finding.rule)
            .collect();
        // The other links of a chain mostly test settings and their own captures.
        if found.keeps_score || pieces.iter().any(|piece| piece.field.is_some()) {
            pieces.retain(|piece| piece.field.is_some());
        }
        found.trails = pieces
            .into_iter()
            .map(|piece| DecodingChain::new(piece, request))
            .collect();
        found
    });
    explained.collect()
}

fn excused(exchange: &Exchange) -> Vec<Excused> {
    let mut seen = BTreeSet::new();
    let all = exchange.excused().iter();
    Vec::from_iter(
        all.filter(|own| seen.insert((&own.rule, &own.field)))
            .cloned(),
    )
}

fn score(exchange: &Exchange) -> Option<Score> {
    let number = |name| {
        String::from_utf8(exchange.variable(name)?)
            .ok()?
            .parse()
            .ok()
    };
    Some(Score {
        inbound: SCORES.into_iter().find_map(number)?,
        threshold: number(THRESHOLD),
    })
}

fn notes(evaluation: &Evaluation<'_>, request: &Request, gateway: &GatewayModel) -> Vec<String> {
    let mut notes = Vec::from_iter(
        request
            .gaps
            .iter()
            .map(|gap| format!("The recording lacks {}.", gap.what())),
    );
    let Some(name) = evaluation.route.filter(|_| evaluation.refusal.is_none()) else {
        return notes;
    };
    let gates = &gateway.config.gates;
    if let Some(own) = gates.routes.get(name) {
        if let Some(profile) = &own.auth {
            notes.push(format!(
                "The route first needs credentials for `{profile}`, which are not checked here."
            ));
        }
        if own.rate_limit.is_some() || gates.rate_limit.is_some() {
            notes.push("A rate limit applies first, which is not checked here.".to_owned());
        }
        if request.client.is_none() && gateway.is_barred(name, request.client_or_stranger()) {
            notes.push(
                "Only some addresses may use the route. Give --client to check one.".to_owned(),
            );
        }
    }
    notes
}

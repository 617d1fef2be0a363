//! Decides a request's fate without an Envoy, by the filters' own code.
//!
//! `normalized` does to a request what Envoy does before the filters, `table` routes it by the table
//! that Envoy would get, and `remedy` looks for the exclusions that would let it pass.

mod exclusion;
mod gateway;
mod normalize;
mod remedy;
mod table;

use std::sync::Arc;

use redan_config::text::visible;
use redan_engine::{Exchange, Outcome, Plan, masked_path};
use redan_filter_api::{Action, Direction};
use redan_memory_host::Session;
use redan_waf_filter::{Filter, Policy};

use crate::Verdict;
use crate::recording::Request;

pub use exclusion::{FieldExclusion, cautions, exclusion_toml, exclusion_yaml, field_pattern};
pub use gateway::{GatewayModel, Scope};
pub use normalize::NormalizedRequest;
pub use redan_waf_filter::Retain;
pub use remedy::Remedy;

/// One for each thread.
pub struct Simulator<'a> {
    pub gateway: &'a GatewayModel,
    plan: Arc<Plan>,
}

pub struct Evaluation<'a> {
    pub normalized: NormalizedRequest,
    pub route: Option<&'a str>,
    /// The status and the reason, if the WAF never got the request.
    pub refusal: Option<(u16, &'a str)>,
    /// None on a route without a WAF.
    pub exchange: Option<Exchange>,
}

impl<'a> Simulator<'a> {
    pub fn new(gateway: &'a GatewayModel) -> anyhow::Result<Self> {
        let plan = Arc::new(redan_compiler::load(&gateway.bundle)?.plan);
        Ok(Self { gateway, plan })
    }

    /// The profile has an empty model in place of its own, which objects to nothing and is shown all.
    pub fn observing(gateway: &'a GatewayModel, profile: &str) -> anyhow::Result<Self> {
        let mut plan = redan_compiler::load(&gateway.bundle)?.plan;
        for own in plan.profiles.iter_mut().filter(|own| own.name == profile) {
            own.model = Some(Default::default());
        }
        let plan = Arc::new(plan);
        Ok(Self { gateway, plan })
    }

    pub fn rule(&self, request: &Request, retain: Retain) -> Evaluation<'a> {
        let mut evaluation = Evaluation {
            normalized: self.gateway.receive(request),
            route: None,
            refusal: None,
            exchange: None,
        };
        match self.gateway.route(&evaluation.normalized, request) {
            Err(refusal) => evaluation.refusal = Some(refusal),
            Ok(route) => {
                evaluation.route = route;
                let is_barred = |(route, client)| self.gateway.is_barred(route, client);
                if route.zip(request.client).is_some_and(is_barred) {
                    evaluation.refusal = Some((403, "address not allowed"));
                } else if self.gateway.has_waf(route) {
                    let (action, exchange) = self.inspect(&evaluation, request, retain);
                    // A complete request is refused uninspected for one reason only.
                    if let (Action::Reply(reply), None) = (action, &exchange) {
                        evaluation.refusal = Some((reply.status, "ambiguous URL"));
                    }
                    evaluation.exchange = exchange;
                }
            }
        }
        evaluation
    }

    /// Adds exclusions for good, as if the profile had them.
    pub fn exempt(
        &mut self,
        profile: &str,
        exclusion: &redan_compiler::Exclusion,
    ) -> anyhow::Result<()> {
        let compiled = exclusion.compiled()?;
        let plan = Plan::edit(&mut self.plan).expect("no ruling is held");
        if let Some(profile) = plan.profiles.iter_mut().find(|own| own.name == profile) {
            profile.exclusions.push(compiled);
        }
        Ok(())
    }

    /// Each request starts with empty collections, so that the order of requests has no effect.
    fn inspect(
        &self,
        evaluation: &Evaluation<'_>,
        request: &Request,
        retain: Retain,
    ) -> (Action, Option<Exchange>) {
        let mut policy = Policy::new(Arc::clone(&self.plan), retain);
        policy.defers_challenges = true;
        let environment = self.gateway.environment(request, evaluation.route);
        let mut session =
            Session::<Filter>::start(policy, environment).expect("the WAF starts on any plan");
        let headers = evaluation.normalized.fields();
        let action = session.send(Direction::Request, headers, Some(&request.body));
        (action, session.finish().into_exchange())
    }
}

impl Evaluation<'_> {
    pub fn verdict(&self) -> Verdict {
        match self.exchange.as_ref().and_then(Exchange::outcome) {
            _ if self.refusal.is_some() => Verdict::Refuse,
            Some(Outcome::Block) => Verdict::Block,
            Some(Outcome::Challenge) => Verdict::Challenge,
            Some(Outcome::Shadow) => Verdict::Shadow,
            Some(Outcome::Allow) | None => Verdict::Pass,
        }
    }

    pub fn status(&self) -> Option<u16> {
        let refused = self.refusal.map(|(status, _)| status);
        refused.or_else(|| self.exchange.as_ref()?.status())
    }

    /// The method, the host and the path, masked as in an audit record.
    pub fn described(&self, request: &Request) -> String {
        let (host, path) = (
            visible(self.normalized.host()),
            visible(masked_path(self.normalized.path())),
        );
        format!("{:.32} {host:.100}{path}", request.method)
    }

    pub fn profile(&self) -> Option<&str> {
        Some(&self.exchange.as_ref()?.chosen().profile().name)
    }
}

//! Decides a request's fate without an Envoy, by the filters' own code.
//!
//! `normalized` does to a request what Envoy does before the filters, `table` routes it by the table
//! that Envoy would get, and `remedy` looks for the exclusions that would let it pass.

mod exclusion;
mod gateway;
mod host;
mod normalize;
mod remedy;
mod table;

use std::sync::Arc;
use std::time::Duration;

use redan_config::text::visible;
use redan_engine::plan::{Binding, Chosen, Selection};
use redan_engine::{Budget, Exchange, Offline, Outcome, Plan, masked_path};

use crate::Verdict;
use crate::recording::Request;
use host::Tagged;

pub use exclusion::{FieldExclusion, cautions, exclusion_toml};
pub use gateway::{GatewayModel, Scope};
pub use normalize::NormalizedRequest;
pub use remedy::Remedy;

/// One for each thread, since a plan's automata learn as they run.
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Findings,
    Evidence,
}

impl<'a> Simulator<'a> {
    pub fn new(gateway: &'a GatewayModel) -> anyhow::Result<Self> {
        let plan = Arc::new(redan_compiler::load(&gateway.bundle)?.plan);
        Ok(Self { gateway, plan })
    }

    pub fn rule(&self, request: &Request, detail: Detail) -> Evaluation<'a> {
        let mut evaluation = Evaluation {
            normalized: self.gateway.receive(request),
            route: None,
            refusal: None,
            exchange: None,
        };
        match self
            .gateway
            .route(&evaluation.normalized, request, &self.plan)
        {
            Err(refusal) => evaluation.refusal = Some(refusal),
            Ok((route, selection)) => {
                evaluation.route = route;
                let is_barred = |(route, client)| self.gateway.is_barred(route, client);
                match selection {
                    _ if route.zip(request.client).is_some_and(is_barred) => {
                        evaluation.refusal = Some((403, "address not allowed"));
                    }
                    Selection::Off => {}
                    Selection::Ambiguous => evaluation.refusal = Some((400, "ambiguous URL")),
                    Selection::Inspect(binding) => {
                        evaluation.exchange =
                            self.inspect(binding, &evaluation.normalized, request, detail);
                    }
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
        binding: Binding,
        normalized: &NormalizedRequest,
        request: &Request,
        detail: Detail,
    ) -> Option<Exchange> {
        let mut host = Offline {
            protocol: request.protocol.to_owned(),
            now: Duration::from_secs(request.time.unwrap_or_default().max(0) as u64),
            ..Offline::default()
        };
        host.client.set_ip(request.client_or_stranger());
        let tags = self.gateway.tags_of(host.client.ip());
        let mut exchange = Exchange::new(
            Chosen::new(&self.plan, binding)?,
            redan_engine::request::Request::from_headers(normalized.fields()),
            &Budget::default(),
            Box::new(Tagged(host, tags.into())),
        );
        if detail == Detail::Evidence {
            exchange.keep_evidence();
        }
        exchange.run_request(&request.body);
        exchange.finish();
        Some(exchange)
    }
}

impl Evaluation<'_> {
    pub fn verdict(&self) -> Verdict {
        match self.exchange.as_ref().and_then(Exchange::outcome) {
            _ if self.refusal.is_some() => Verdict::Refuse,
            Some(Outcome::Block) => Verdict::Block,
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

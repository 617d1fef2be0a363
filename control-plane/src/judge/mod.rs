//! Decides a request's fate without an Envoy, by the filters' own code.
//!
//! `arrival` does to a request what Envoy does before the filters, `table` routes it by the table
//! that Envoy would get, and `remedy` looks for the exclusions that would let it pass.

mod arrival;
mod exemption;
mod host;
mod remedy;
mod rulebook;
mod table;

use std::sync::Arc;
use std::time::Duration;

use redan_engine::plan::{Binding, Chosen, Selection};
use redan_engine::{Budget, Exchange, Offline, Outcome, Plan, masked_path};
use serde::Serialize;

pub use arrival::Arrival;
pub use exemption::{Exemption, cautions, exclusion_toml};
use host::Tagged;
pub use remedy::Remedy;
pub use rulebook::{Rulebook, Scope};

use crate::recording::Request;
use crate::terminal::visible;

/// One for each thread, since a plan's automata learn as they run.
pub struct Judge<'a> {
    pub rulebook: &'a Rulebook,
    plan: Arc<Plan>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    /// The WAF would block it, but only logs that.
    Shadow,
    Block,
    /// The gateway turns it away before the WAF sees it.
    Refuse,
}

pub struct Ruling<'a> {
    pub arrival: Arrival,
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

impl<'a> Judge<'a> {
    pub fn new(rulebook: &'a Rulebook) -> anyhow::Result<Self> {
        let plan = Arc::new(redan_compiler::load(&rulebook.bundle)?.plan);
        Ok(Self { rulebook, plan })
    }

    pub fn rule(&self, request: &Request, detail: Detail) -> Ruling<'a> {
        let mut ruling = Ruling {
            arrival: self.rulebook.receive(request),
            route: None,
            refusal: None,
            exchange: None,
        };
        match self.rulebook.route(&ruling.arrival, request, &self.plan) {
            Err(refusal) => ruling.refusal = Some(refusal),
            Ok((route, selection)) => {
                ruling.route = route;
                let is_barred = |(route, client)| self.rulebook.is_barred(route, client);
                match selection {
                    _ if route.zip(request.client).is_some_and(is_barred) => {
                        ruling.refusal = Some((403, "address not allowed"));
                    }
                    Selection::Off => {}
                    Selection::Ambiguous => ruling.refusal = Some((400, "ambiguous URL")),
                    Selection::Inspect(binding) => {
                        ruling.exchange = self.inspect(binding, &ruling.arrival, request, detail);
                    }
                }
            }
        }
        ruling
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
        arrival: &Arrival,
        request: &Request,
        detail: Detail,
    ) -> Option<Exchange> {
        let mut host = Offline {
            protocol: request.protocol.to_owned(),
            now: Duration::from_secs(request.time.unwrap_or_default().max(0) as u64),
            ..Offline::default()
        };
        host.client.set_ip(request.client_or_stranger());
        let tags = self.rulebook.tags_of(host.client.ip());
        let mut exchange = Exchange::new(
            Chosen::new(&self.plan, binding)?,
            redan_engine::request::Request::from_headers(arrival.fields()),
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

impl Ruling<'_> {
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
            visible(self.arrival.host()),
            visible(masked_path(self.arrival.path())),
        );
        format!("{:.32} {host:.100}{path}", request.method)
    }

    pub fn profile(&self) -> Option<&str> {
        Some(&self.exchange.as_ref()?.chosen().profile().name)
    }
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Shadow => "shadow",
            Self::Block => "block",
            Self::Refuse => "refuse",
        }
    }

    /// Whether the WAF objects, in shadow mode too.
    pub fn is_objection(self) -> bool {
        matches!(self, Self::Shadow | Self::Block)
    }
}

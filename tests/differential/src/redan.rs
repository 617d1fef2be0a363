//! Redan's engine in this process.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use redan_compiler::{Folder, Mode, Policy, Profile, Route};
use redan_engine::plan::Chosen;
use redan_engine::request::Request;
use redan_engine::{Budget, Exchange, Offline, Plan};

use crate::{Crs, Engine, Message, Settings, Verdict};

/// One profile of a plan.
pub struct Redan {
    chosen: Chosen,
    budget: Budget,
}

impl Redan {
    /// The plan that a filter gets, through its bundle, with a profile for each of the settings.
    pub fn optimised(crs: &Crs, settings: &[Settings]) -> Result<Vec<Self>> {
        let policy = policy(crs, settings);
        let loaded = redan_compiler::compile_from(&policy, &mut Folder("/".into()))
            .and_then(|compiled| redan_compiler::load(&compiled.bundle))
            .map_err(|problem| anyhow!("{problem}"))?;
        Ok(Self::profiles(&policy, loaded.plan))
    }

    /// The same with nothing folded and nothing screened.
    pub fn plain(crs: &Crs, settings: &[Settings]) -> Result<Vec<Self>> {
        let policy = policy(crs, settings);
        let plan = redan_compiler::plain_plan(&policy, &mut Folder("/".into()))
            .map_err(|problem| anyhow!("{problem}"))?;
        Ok(Self::profiles(&policy, plan))
    }

    pub fn new(crs: &Crs, settings: Settings) -> Result<Self> {
        Ok(Self::optimised(crs, &[settings])?.remove(0))
    }

    /// Rules without a rule set around them.
    pub fn with_rules(seclang: &str) -> Result<Self> {
        let profile = Profile {
            mode: Mode::Off,
            directives: vec![seclang.to_owned()],
            ..Profile::default()
        };
        let policy = Policy {
            profiles: [("default".to_owned(), profile)].into(),
            ..Policy::default()
        };
        let loaded = redan_compiler::compile(&policy)
            .and_then(|compiled| redan_compiler::load(&compiled.bundle))
            .map_err(|problem| anyhow!("{problem}"))?;
        let plan = Arc::new(loaded.plan);
        Ok(Self {
            chosen: Chosen::new(&plan, plan.fallback).expect("a plan has its fallback"),
            budget: Budget::default(),
        })
    }

    fn profiles(policy: &Policy, plan: Plan) -> Vec<Self> {
        let plan = Arc::new(plan);
        let choose = |route: &Route| Self {
            chosen: (plan.route(route.name.as_bytes()))
                .and_then(|binding| Chosen::new(&plan, binding))
                .expect("a plan has the routes of its policy"),
            budget: Budget::default(),
        };
        policy.routes.iter().map(choose).collect()
    }

    /// The status of the refusal, and the exchange as it ended.
    pub fn run(&self, message: &Message) -> (Option<u16>, Exchange) {
        let pseudo = [(":method", &message.method), (":path", &message.target)]
            .map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        let headers = (message.headers.iter()).map(|(name, value)| match name.as_str() {
            "host" => (&b":authority"[..], &value[..]),
            name => (name.as_bytes(), &value[..]),
        });
        let mut exchange = Exchange::new(
            self.chosen.clone(),
            Request::from_headers(pseudo.into_iter().chain(headers)),
            &self.budget,
            Box::new(Offline::default()),
        );
        let mut refused = exchange.run_request(&message.body);
        if let Some(response) = &message.response {
            let status = response.status.to_string();
            let headers = [
                (":status", &*status),
                ("content-type", response.content_type),
            ]
            .map(|(name, value)| (name.as_bytes(), value.as_bytes()));
            refused = refused.or_else(|| exchange.run_response(headers, &response.body));
            exchange.finish();
        }
        (refused, exchange)
    }
}

impl Engine for Redan {
    fn judge(&self, message: &Message) -> Verdict {
        let (refused, exchange) = self.run(message);
        let rules = exchange.rules().into_iter().map(|id| id.to_string());
        Verdict {
            refused,
            rules: rules.collect(),
        }
    }
}

fn policy(crs: &Crs, settings: &[Settings]) -> Policy {
    let mut policy = Policy::default();
    for (index, &settings) in settings.iter().enumerate() {
        let name = format!("p{index}");
        policy.profiles.insert(name.clone(), crs.profile(settings));
        policy.routes.push(Route {
            profile: name.clone(),
            name,
            shadow: false,
            ..Route::default()
        });
    }
    policy
}

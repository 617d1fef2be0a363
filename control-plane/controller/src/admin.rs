//! The admin port, for `redan events` and `redan explain`. It is on loopback, so Kubernetes decides
//! who may reach it with `kubectl port-forward`.

use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use redan_compiler::Policy;
use redan_fleet::events::{Listing, RecentEvents, Selection};
use redan_routing::Rule;
use redan_xds::transport::names_loopback;
use redan_xds::{Hub, Node, Progress};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::planner::Plan;

#[derive(Clone)]
pub struct Admin {
    pub hub: Arc<Hub>,
    pub events: Arc<RecentEvents>,
    pub plans: watch::Receiver<Option<Arc<Plan>>>,
}

impl Admin {
    pub async fn serve(self, listener: TcpListener) -> anyhow::Result<()> {
        let router = Router::new()
            .route("/readyz", get("ready\n"))
            .route("/status", get(status))
            .route("/events", get(events))
            .route("/profiles", get(profiles))
            .layer(middleware::from_fn(refuse_pages));
        Ok(axum::serve(listener, router.with_state(self)).await?)
    }
}

/// A web page can reach a forwarded port, under a name of its own that it has pointed there.
async fn refuse_pages(request: Request, next: Next) -> Response {
    match names_loopback(request.headers()) {
        true => next.run(request).await,
        false => (
            StatusCode::FORBIDDEN,
            "the Host header must be localhost or a loopback address\n",
        )
            .into_response(),
    }
}

/// In the form that `redan status` reads.
async fn status(State(admin): State<Admin>) -> Json<Value> {
    let describe = |node: &Node| {
        let (state, error) = match &node.progress {
            Progress::Accepted => ("accepted", None),
            Progress::Updating => ("updating", None),
            Progress::Rejected { message, .. } => ("rejected", Some(message)),
        };
        let [waf, cache] =
            [node.waf, node.cache].map(|version| version.map(|own| format!("{own:012x}")));
        json!({
            "id": node.id,
            "identity": node.identity,
            "service": node.service,
            "envoy_version": node.envoy_version,
            "state": state,
            "generation": node.generation,
            "connected_secs": node.connected.elapsed().as_secs(),
            "waf_policy_version": waf,
            "cache_policy_version": cache,
            "error": error,
        })
    };
    let served = admin.hub.served();
    Json(json!({
        "ready": true,
        "kubernetes": true,
        "generation": served.generation(),
        "version": served.version(),
        "restart_needed": [],
        "nodes": Vec::from_iter(admin.hub.nodes().iter().map(describe)),
        "refused": admin.hub.refusals(),
    }))
}

async fn events(State(admin): State<Admin>, Query(selection): Query<Selection>) -> Json<Listing> {
    Json(admin.events.listing(&selection))
}

#[derive(Deserialize)]
struct Wanted {
    /// `NAMESPACE/NAME`. Without it, all.
    policy: Option<String>,
}

/// WafPolicies as the filter's JSON, each under its baseline. A lone one is for every request.
async fn profiles(State(admin): State<Admin>, Query(wanted): Query<Wanted>) -> Json<Policy> {
    let (plan, mut found) = (
        admin.plans.borrow().clone().unwrap_or_default(),
        Policy::default(),
    );
    // Of a policy's Gateways, the first counts.
    for Policy {
        profiles,
        select,
        files,
        ..
    } in plan.groups.values().rev().map(|group| &*group.profiles)
    {
        for (name, profile) in profiles
            .iter()
            .filter(|(name, _)| wanted.policy.as_ref().is_none_or(|own| own == *name))
        {
            found.profiles.insert(name.clone(), profile.clone());
            let is_its_own = |path: &&String| {
                let folder = path.split_inclusive('/').next().unwrap_or_default();
                path.starts_with('@') || profile.rules.iter().any(|own| own.starts_with(folder))
            };
            for path in files.keys().filter(is_its_own) {
                found
                    .files
                    .entry(path.clone())
                    .or_insert_with(|| files[path].clone());
            }
            if wanted.policy.is_some() {
                let shadow = select
                    .iter()
                    .any(|rule| rule.shadow && rule.profile.as_ref() == Some(name));
                let (hosts, profile) = (vec!["*".to_owned()], Some(name.clone()));
                found.select = vec![Rule {
                    hosts,
                    profile,
                    shadow,
                    ..Rule::default()
                }];
            }
        }
    }
    Json(found)
}

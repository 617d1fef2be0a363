//! Holds an edit of a Gateway or a ListenerSet back until its new listeners would get the filters.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use futures::StreamExt;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use redan_translate::export::managed::listener_names;
use redan_xds::transport::Incoming;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::cluster::{Cluster, Gateway, Key, ListenerSet, Resource};
use crate::planner::Plan;
use crate::targets::listeners;
use crate::wiring::{self, Announced, TOO_MANY_LISTENERS};

/// The API server waits longer.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Webhook {
    pub mirror: watch::Receiver<Cluster>,
    pub plans: watch::Receiver<Option<Arc<Plan>>>,
    pub listeners: Arc<Announced>,
}

impl Webhook {
    /// The API server shows no certificate, so `path` is its secret.
    pub async fn serve(self, mut incoming: Incoming, path: String) -> anyhow::Result<()> {
        let router = Router::new().route(&path, post(review)).with_state(self);
        while let Some(connection) = incoming.next().await {
            let service = TowerToHyperService::new(router.clone());
            let mut server = http1::Builder::new();
            tokio::spawn(
                server
                    .timer(TokioTimer::new())
                    .serve_connection(TokioIo::new(connection), service),
            );
        }
        Ok(())
    }

    async fn prepare(&mut self, request: &Value) -> anyhow::Result<()> {
        let mut cluster = self.mirror.borrow().clone();
        let gateway = edit(&mut cluster, request).context("the object is malformed")?;
        let plan = self.plans.borrow().clone().unwrap_or_default();
        let Some(group) = plan.groups.get(&gateway) else {
            return Ok(());
        };
        let (coming, is_owners) = (
            listeners(&cluster, &gateway),
            request["object"]["kind"] == "Gateway",
        );
        ensure!(is_owners || !coming.are_too_many, TOO_MANY_LISTENERS);
        let patch = wiring::filters(&gateway, group);
        if request["dryRun"] == true || !cluster.made.contains_key(&patch) {
            return Ok(());
        }
        self.listeners
            .expect(&gateway, &coming.patched, is_owners)?;
        let names = listener_names(&group.located.proxies.listening(coming.patched));
        let progress = |cluster: &Cluster| {
            let (patch, mut names) = (
                cluster.made.get(&patch)?,
                names.iter().flat_map(|own| &own.1),
            );
            let is_written = names.all(|name| patch.listeners.contains(name));
            is_written.then_some(patch.objections.is_some())
        };
        // An Envoy Gateway that does not answer is down, and will read both as it starts.
        _ = timeout(
            PATIENCE,
            self.mirror.wait_for(|now| progress(now) == Some(true)),
        )
        .await;
        let is_written = progress(&self.mirror.borrow()).is_some();
        ensure!(
            is_written,
            "{patch} was not updated; the status of its policies says why"
        );
        Ok(())
    }
}

async fn review(State(mut webhook): State<Webhook>, Json(review): Json<Value>) -> Json<Value> {
    let outcome = webhook.prepare(&review["request"]).await;
    let mut response = json!({"uid": review["request"]["uid"], "allowed": outcome.is_ok()});
    if let Err(cause) = outcome {
        let message = format!("the new listeners would run without Redan's filters: {cause:#}");
        response["status"] = json!({"code": 503, "message": message});
    }
    Json(
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
    )
}

/// Makes the edit in a copy of the cluster, and returns its Gateway.
fn edit(cluster: &mut Cluster, request: &Value) -> Option<Key> {
    let object = &request["object"];
    let [namespace, name] = ["namespace", "name"].map(|key| object["metadata"][key].as_str());
    if object["kind"] == "Gateway" {
        let key = Key::new(Resource::Gateway, namespace?, name?);
        Arc::make_mut(&mut cluster.gateways).insert(key.clone(), Gateway::read(object)?.into());
        return Some(key);
    }
    let set = ListenerSet::read(object)?;
    let (key, gateway) = (
        Key::new(Resource::ListenerSet, namespace?, name?),
        set.gateway.clone(),
    );
    Arc::make_mut(&mut cluster.listener_sets).insert(key, set.into());
    Some(gateway)
}

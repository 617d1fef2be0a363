//! The Lease by which one replica leads, and the label by which the Service finds it.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::cluster::{Api, Key, MANAGER, Resource, timestamp};
use crate::options::Home;

const DURATION_SECS: u64 = 15;
pub const PERIOD: Duration = Duration::from_secs(2);
/// A leader that cannot renew stops before another may start.
const PATIENCE: Duration = Duration::from_secs(10);
const LEADER_LABEL: &str = "redan.dev/leader";

pub struct Lease {
    api: Api,
    key: Key,
    pod: Key,
}

impl Lease {
    pub fn new(api: &Api, home: &Home) -> Self {
        Self {
            api: api.clone(),
            key: Key::new(Resource::Lease, &home.namespace, MANAGER),
            pod: Key::new(Resource::Pod, &home.namespace, &home.pod),
        }
    }

    /// A holder has lapsed once the Lease has stayed the same for its duration. Clocks may differ.
    pub async fn acquire(&self) {
        let mut seen = (Value::Null, Instant::now());
        loop {
            let attempt = async {
                let lease = self.read().await?;
                if seen.0 != lease["spec"] {
                    seen = (lease["spec"].clone(), Instant::now());
                }
                let duration =
                    Duration::from_secs(seen.0["leaseDurationSeconds"].as_u64().unwrap_or(0));
                let is_free =
                    ["", &self.pod.name].contains(&holder(&lease)) || seen.1.elapsed() > duration;
                if is_free {
                    self.write(Some(&lease), &self.pod.name, DURATION_SECS)
                        .await?;
                }
                anyhow::Ok(is_free)
            };
            match attempt.await {
                Ok(true) => return,
                Ok(false) => {}
                Err(error) => tracing::warn!("{error:#}"),
            }
            sleep(PERIOD).await;
        }
    }

    /// Returns why this replica no longer leads.
    pub async fn hold(&self) -> anyhow::Error {
        loop {
            let renewal = async {
                loop {
                    sleep(PERIOD).await;
                    match self.renew(&self.pod.name).await {
                        Ok(other) => return other,
                        Err(error) => tracing::warn!("{error:#}"),
                    }
                }
            };
            match timeout(PATIENCE, renewal).await {
                Ok(None) => {}
                Ok(Some(other)) => return anyhow!("the Lease has gone to `{other}`"),
                Err(_) => return anyhow!("the Lease could not be renewed in time"),
            }
        }
    }

    pub async fn release(&self) -> anyhow::Result<()> {
        self.renew("").await.map(drop)
    }

    /// Takes it from whoever has it.
    pub async fn seize(&self, duration: Duration) -> anyhow::Result<()> {
        self.write(None, &self.pod.name, duration.as_secs()).await
    }

    /// Gives the holder instead, if that is another.
    async fn renew(&self, next: &str) -> anyhow::Result<Option<String>> {
        let lease = self.read().await?;
        if holder(&lease) != self.pod.name {
            return Ok(Some(holder(&lease).to_owned()));
        }
        self.write(Some(&lease), next, DURATION_SECS)
            .await
            .map(|()| None)
    }

    async fn read(&self) -> anyhow::Result<Value> {
        let lease = self.api.get(&self.key).await?;
        lease.with_context(|| format!("there is no {}, which the Helm chart makes", self.key))
    }

    /// It fails if the Lease is no longer as it was `read`.
    async fn write(
        &self,
        read: Option<&Value>,
        holder: &str,
        duration_secs: u64,
    ) -> anyhow::Result<()> {
        let now = timestamp().replace('Z', ".000000Z");
        let mut patch = json!({"spec": {"holderIdentity": holder, "leaseDurationSeconds": duration_secs, "renewTime": now}});
        if let Some(lease) = read {
            patch["metadata"] = json!({"resourceVersion": lease["metadata"]["resourceVersion"]});
        }
        self.api.merge(&self.key, &patch).await.map(drop)
    }

    /// Leads the Service to this pod alone.
    pub async fn advertise(&self) -> anyhow::Result<()> {
        for pod in self
            .api
            .names(Resource::Pod, &self.pod.namespace, LEADER_LABEL)
            .await?
        {
            self.label(&pod, Value::Null).await?;
        }
        self.label(&self.pod, json!("true")).await
    }

    /// The pod may have led before its container was restarted.
    pub async fn withdraw(&self) -> anyhow::Result<()> {
        self.label(&self.pod, Value::Null).await
    }

    async fn label(&self, pod: &Key, value: Value) -> anyhow::Result<()> {
        let patch = json!({"metadata": {"labels": {LEADER_LABEL: value}}});
        self.api.merge(pod, &patch).await.map(drop)
    }
}

fn holder(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}

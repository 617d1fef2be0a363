//! Connects each group's proxies to the controller, and removes what no group needs any more.

mod certificates;
mod objects;
mod patches;
mod registration;
mod sweep;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use redan_translate::export::managed::{Installation, ProxyKind};
use serde_json::json;
use tokio::sync::watch;
use tokio::task::block_in_place;

use crate::cluster::{Api, Cluster, Key, Resource};
use crate::credentials::{Credentials, encoded, own_object};
use crate::planner::{Group, Plan};
use crate::targets::listeners;
use certificates::Certificates;
use objects::Writer;
pub use patches::{Announced, TOO_MANY_LISTENERS};
pub use registration::Registration;
pub use sweep::sweep;

/// It also bounds how often a group's stored policies are written.
const PERIOD: Duration = Duration::from_secs(1);

/// By ancestor, what keeps its proxies from being wired as they should be.
pub type Obstacles = BTreeMap<Key, String>;

pub struct Wiring {
    api: Api,
    installation: Installation,
    certificates: Certificates,
    writer: Writer,
    checks: patches::Checks,
    registration: Registration,
    pub listeners: Arc<Announced>,
}

impl Wiring {
    pub fn new(
        api: &Api,
        installation: Installation,
        credentials: Credentials,
        webhook_port: u16,
    ) -> Self {
        Self {
            registration: Registration::new(&installation.server, webhook_port, &credentials),
            listeners: Arc::default(),
            checks: patches::Checks::default(),
            api: api.clone(),
            installation,
            certificates: Certificates::new(credentials),
            writer: Writer::new(api),
        }
    }

    /// Never ends.
    pub async fn run(
        mut self,
        mirror: watch::Receiver<Cluster>,
        plans: watch::Receiver<Option<Arc<Plan>>>,
        obstacles: watch::Sender<Obstacles>,
    ) -> anyhow::Result<()> {
        loop {
            let (cluster, plan) = (mirror.borrow().clone(), plans.borrow().clone());
            if let Some(plan) = plan {
                let found = self.round(&cluster, &plan).await;
                for (ancestor, obstacle) in &found {
                    if obstacles.borrow().get(ancestor) != Some(obstacle) {
                        tracing::warn!("{ancestor}: {}", redan_config::text::printable(obstacle));
                    }
                }
                obstacles.send_replace(found);
            }
            tokio::time::sleep(PERIOD).await;
        }
    }

    async fn round(&mut self, cluster: &Cluster, plan: &Plan) -> Obstacles {
        let (mut obstacles, mut needed) = (Obstacles::new(), BTreeSet::new());
        let mut groups = Vec::new();
        for (ancestor, group) in &plan.groups {
            match can_be_wired(cluster, group) {
                Ok(()) => groups.push((ancestor, group)),
                Err(error) => drop(obstacles.insert(ancestor.clone(), error.to_string())),
            }
        }
        let secrets = self.certificates.secrets(cluster, &groups);
        let patched = groups
            .iter()
            .filter(|(key, group)| is_patch(&filters(key, group)));
        let patched = Vec::from_iter(patched.map(|(key, _)| *key));
        if !patched.is_empty() {
            let (key, object) = (Registration::key(), || {
                Ok(self.registration.object(&patched))
            });
            if let Err(error) = self.writer.own(cluster, &key, &patched, object).await {
                obstacles.extend(
                    patched
                        .iter()
                        .map(|&key| (key.clone(), format!("{error:#}"))),
                );
            }
            needed.insert(key);
        }
        for (ancestor, group) in groups {
            let located = &group.located;
            let secret = certificates::secret_in(&located.namespace);
            needed.extend(located.workloads.iter().cloned().chain(config_maps(group)));
            let filters = filters(ancestor, group);
            needed.extend([patches::check_of(&filters), filters, secret.clone()]);
            let wired = async {
                let object = secrets
                    .as_ref()
                    .map_err(|error| anyhow::anyhow!("{error:#}"))?;
                self.writer
                    .own(cluster, &secret, &object[&secret], || {
                        Ok(object[&secret].clone())
                    })
                    .await?;
                self.wire(cluster, ancestor, group).await
            };
            obstacles.extend(
                wired
                    .await
                    .err()
                    .map(|error| (ancestor.clone(), format!("{error:#}"))),
            );
        }
        self.writer.retain(&needed);
        self.checks.retain(&needed);
        if let Err(error) = sweep(&self.api, cluster, &needed).await {
            tracing::warn!("{error:#}");
        }
        obstacles
    }

    /// In an order in which no proxy is told of a file that it lacks, and no new pod starts open.
    async fn wire(
        &mut self,
        cluster: &Cluster,
        ancestor: &Key,
        group: &Group,
    ) -> anyhow::Result<()> {
        let (installation, proxies) = (&self.installation, &group.located.proxies);
        let [of_settings, of_waf] = config_maps(group);
        let with = |key: &Key, files| {
            let mut object = own_object(key);
            object["binaryData"] = encoded(files);
            object
        };
        let cache = group.cache.as_deref();
        let settings = || {
            Ok(with(
                &of_settings,
                installation.config_files(proxies, cache),
            ))
        };
        self.writer
            .own(
                cluster,
                &of_settings,
                &(group.cache_version, proxies),
                settings,
            )
            .await?;
        let bundle = group.waf.as_ref().map(|waf| &waf.bytes[..]);
        let waf = || {
            Ok(with(
                &of_waf,
                block_in_place(|| installation.waf_files(bundle))?,
            ))
        };
        let stored = self
            .writer
            .own(
                cluster,
                &of_waf,
                &group.waf.as_ref().map(|waf| waf.version),
                waf,
            )
            .await;
        // With an older copy there, the proxies can still follow the controller.
        if !cluster.made.get(&of_waf).is_some_and(|own| own.is_ours) {
            stored
                .as_ref()
                .map_err(|error| anyhow::anyhow!("{error:#}"))?;
        }

        let key = filters(ancestor, group);
        let present = listeners(cluster, ancestor);
        let patched = proxies.listening(self.listeners.with(ancestor, present.patched));
        let object = || {
            let mut object = own_object(&key);
            object["spec"] = installation.filters(&patched);
            Ok(object)
        };
        let is_envoy_gateway = is_patch(&key);
        if !is_envoy_gateway {
            self.writer.own(cluster, &key, proxies, object).await?;
        }
        let template = installation.pod_template(proxies, &self.certificates.id(ancestor));
        for workload in &group.located.workloads {
            self.writer
                .beside(cluster, workload, &json!({"template": template}))
                .await?;
        }
        // All of the Gateway's pods get the patched listeners. The old ones refuse them, and could not
        // start again, so a new one must first show that it can run.
        let mut pods = cluster.running_pods(&group.located.workloads).peekable();
        if is_envoy_gateway
            && (cluster.made.contains_key(&key)
                || pods.peek().is_none()
                || pods.any(|(_, pod)| pod.is_wired()))
        {
            self.writer.own(cluster, &key, &patched, object).await?;
            ensure!(!present.are_too_many, TOO_MANY_LISTENERS);
            (self.checks)
                .verify(&mut self.writer, cluster, &key, (ancestor, group))
                .await?;
        }
        stored
    }
}

fn config_maps(group: &Group) -> [Key; 2] {
    let names = group.located.proxies.config_maps();
    names.map(|name| Key::new(Resource::ConfigMap, &group.located.namespace, &name))
}

fn is_patch(filters: &Key) -> bool {
    filters.resource == Resource::EnvoyPatchPolicy
}

/// The object that puts the filters into the listeners.
pub fn filters(ancestor: &Key, group: &Group) -> Key {
    let resource = match group.located.proxies.kind {
        ProxyKind::EnvoyGateway { .. } => Resource::EnvoyPatchPolicy,
        ProxyKind::IstioGateway | ProxyKind::IstioSidecar => Resource::EnvoyFilter,
    };
    Key::new(resource, &ancestor.namespace, &group.located.proxies.name)
}

/// Wiring would restart an application for nothing.
fn can_be_wired(cluster: &Cluster, group: &Group) -> anyhow::Result<()> {
    let workloads = &group.located.workloads;
    let is_wired = workloads
        .iter()
        .any(|key| cluster.workloads.get(key).is_some_and(|own| own.is_wired));
    let mut pods = cluster.running_pods(workloads).peekable();
    ensure!(
        group.located.proxies.kind != ProxyKind::IstioSidecar
            || is_wired
            || pods.peek().is_none()
            || pods.any(|(_, pod)| pod.has_sidecar),
        "its pods have no Istio sidecar"
    );
    Ok(())
}

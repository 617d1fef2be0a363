//! Calls to the API server, with objects as JSON.

use std::time::Duration;

use anyhow::{Context, anyhow};
use kube::api::{DynamicObject, ListParams, Patch, PatchParams};
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::macros::format_description;

use super::{Key, Resource};

/// The owner of our fields, and the value of `app.kubernetes.io/managed-by` on our objects.
pub const MANAGER: &str = "redan-controller";
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Api(pub(super) kube::Client);

impl Api {
    pub async fn connect() -> anyhow::Result<Self> {
        let client = kube::Client::try_default().await;
        Ok(Self(client.context("cannot find the API server")?))
    }

    fn of(&self, key: &Key) -> kube::Api<DynamicObject> {
        let (client, resource) = (self.0.clone(), key.resource.api());
        match key.resource {
            Resource::Webhook => kube::Api::all_with(client, &resource),
            _ => kube::Api::namespaced_with(client, &key.namespace, &resource),
        }
    }

    pub async fn get(&self, key: &Key) -> anyhow::Result<Option<Value>> {
        let found = call("read", key, self.of(key).get_opt(&key.name)).await?;
        Ok(found.map(|object| json!(object)))
    }

    pub async fn names(
        &self,
        resource: Resource,
        namespace: &str,
        label: &str,
    ) -> anyhow::Result<Vec<Key>> {
        let (all, selection) = (
            Key::new(resource, namespace, "*"),
            ListParams::default().labels(label),
        );
        let found = call("list", &all, self.of(&all).list(&selection)).await?;
        let names = found.into_iter().filter_map(|object| object.metadata.name);
        Ok(names
            .map(|name| Key::new(resource, namespace, &name))
            .collect())
    }

    /// For an object that is all ours.
    pub async fn apply(&self, key: &Key, object: &Value) -> anyhow::Result<Value> {
        self.patch(
            key,
            &PatchParams::apply(MANAGER).force(),
            Patch::Apply(object),
        )
        .await
    }

    /// For someone else's. It fails where they have set one of the fields, and removes those of
    /// ours that it lacks.
    pub async fn apply_beside(&self, key: &Key, fields: &Value) -> anyhow::Result<Value> {
        self.patch(key, &PatchParams::apply(MANAGER), Patch::Apply(fields))
            .await
    }

    /// What [`Self::apply_beside`] would make of the object.
    pub async fn try_beside(&self, key: &Key, fields: &Value) -> anyhow::Result<Value> {
        self.patch(
            key,
            &PatchParams::apply(MANAGER).dry_run(),
            Patch::Apply(fields),
        )
        .await
    }

    pub async fn merge(&self, key: &Key, fields: &Value) -> anyhow::Result<Value> {
        self.patch(key, &PatchParams::default(), Patch::Merge(fields))
            .await
    }

    async fn patch(
        &self,
        key: &Key,
        how: &PatchParams,
        patch: Patch<&Value>,
    ) -> anyhow::Result<Value> {
        Ok(json!(
            call("write", key, self.of(key).patch(&key.name, how, &patch)).await?
        ))
    }

    /// With the `uid`, a policy that has taken this one's name does not get it.
    pub async fn set_status(&self, key: &Key, uid: &str, status: &Value) -> anyhow::Result<()> {
        let mut object = key.stub();
        (object["metadata"]["uid"], object["status"]) = (json!(uid), status.clone());
        let (api, how, patch) = (
            self.of(key),
            PatchParams::apply(MANAGER).force(),
            Patch::Apply(object),
        );
        call(
            "write the status of",
            key,
            api.patch_status(&key.name, &how, &patch),
        )
        .await
        .map(drop)
    }

    pub async fn delete(&self, key: &Key) -> anyhow::Result<()> {
        call(
            "delete",
            key,
            self.of(key).delete_opt(&key.name, &Default::default()),
        )
        .await
        .map(drop)
    }

    /// Leaves an Event, for `kubectl describe`.
    pub async fn tell(&self, about: &Value, reason: &str, message: &str) -> anyhow::Result<()> {
        let (metadata, now) = (&about["metadata"], timestamp());
        let key = Key::new(
            Resource::Event,
            metadata["namespace"].as_str().unwrap_or_default(),
            reason,
        );
        let event = serde_json::from_value(json!({
            "metadata": {"generateName": "redan-"},
            "involvedObject": {
                "apiVersion": about["apiVersion"],
                "kind": about["kind"],
                "namespace": metadata["namespace"],
                "name": metadata["name"],
                "uid": metadata["uid"],
            },
            "type": "Normal",
            "reason": reason,
            "message": message,
            "source": {"component": MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
        }))?;
        call(
            "create",
            &key,
            self.of(&key).create(&Default::default(), &event),
        )
        .await
        .map(drop)
    }
}

async fn call<T>(
    verb: &str,
    key: &Key,
    request: impl Future<Output = kube::Result<T>>,
) -> anyhow::Result<T> {
    let cause = match tokio::time::timeout(TIMEOUT, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) => status.message,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the API server does not answer".to_owned(),
    };
    Err(anyhow!("cannot {verb} {key}: {cause}"))
}

/// Now, in whole seconds.
pub fn timestamp() -> String {
    let format = format_description!("[year]-[month]-[day]T[hour]:[minute]:[second]Z");
    OffsetDateTime::now_utc().format(format).unwrap_or_default()
}

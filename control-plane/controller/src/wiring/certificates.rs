//! Each group's certificate, in the Secret of its namespace.

use std::collections::BTreeMap;

use redan_config::Certificate;
use redan_config::text::hex;
use redan_translate::export::managed::SECRET;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::cluster::{Cluster, Key, Resource};
use crate::credentials::{Credentials, encoded, own_object};
use crate::planner::Group;
use crate::targets::identity;

pub struct Certificates {
    credentials: Credentials,
    /// By ancestor. The mirror lags behind what was written.
    issued: BTreeMap<Key, Certificate>,
}

pub fn secret_in(namespace: &str) -> Key {
    Key::new(Resource::Secret, namespace, SECRET)
}

impl Certificates {
    pub fn new(credentials: Credentials) -> Self {
        let issued = BTreeMap::new();
        Self {
            credentials,
            issued,
        }
    }

    /// The Secrets that these groups need, with their certificates renewed where that is due.
    pub fn secrets(
        &mut self,
        cluster: &Cluster,
        groups: &[(&Key, &Group)],
    ) -> anyhow::Result<BTreeMap<Key, Value>> {
        let (root, mut issued) = (&self.credentials.root, BTreeMap::new());
        let mut files = BTreeMap::<Key, BTreeMap<String, String>>::new();
        for &(ancestor, group) in groups {
            let (secret, [chain, key]) = (
                secret_in(&group.located.namespace),
                group.located.proxies.secret_keys(),
            );
            let stored = || {
                let data = &cluster
                    .made
                    .get(&secret)
                    .filter(|own| own.data.get("ca.crt") == Some(root))?
                    .data;
                Some(Certificate {
                    chain: data.get(&chain)?.clone(),
                    key: data.get(&key)?.clone(),
                })
            };
            let known = self.issued.remove(ancestor).or_else(stored);
            let certificate = match known.filter(|own| self.credentials.is_fresh(own)) {
                Some(fresh) => fresh,
                None => {
                    tracing::info!("the proxies of {ancestor} get a new certificate");
                    self.credentials.issue(identity(ancestor))?
                }
            };
            let own = [
                (chain, &certificate.chain),
                (key, &certificate.key),
                ("ca.crt".to_owned(), root),
            ];
            files
                .entry(secret)
                .or_default()
                .extend(own.map(|(name, text)| (name, text.clone())));
            issued.insert(ancestor.clone(), certificate);
        }
        self.issued = issued;
        let in_use = cluster.wired_proxies();
        let secret = |(key, mut files): (Key, BTreeMap<_, _>)| {
            // A pod cannot start without its keys, also while its workload is being unwired.
            for (name, text) in cluster.made.get(&key).iter().flat_map(|own| &own.data) {
                let proxies = name.rsplit_once('.').unwrap_or_default().0;
                if in_use.contains(&(&key.namespace, proxies)) {
                    files.entry(name.clone()).or_insert_with(|| text.clone());
                }
            }
            let mut object = own_object(&key);
            object["data"] = encoded(files);
            (key, object)
        };
        Ok(files.into_iter().map(secret).collect())
    }

    /// Tells the group's certificate from its next.
    pub fn id(&self, ancestor: &Key) -> String {
        let chain = self.issued.get(ancestor).map_or("", |own| &own.chain);
        hex(&Sha256::digest(chain)[..8])
    }
}

//! What a wired proxy has in its pod: the modules, its certificate and the stored policies.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    CACHE_FILE, CONFIG_FOLDER, IMAGE_FOLDER, Installation, POD_LABEL, Proxies, ProxyKind, SECRET,
    TLS_FOLDER, WAF_FILE, WAF_FOLDER,
};
use crate::export::istio::workload;
use crate::export::kubernetes::Mount;

/// Those of the WAF's and the cache's metrics.
const LABELS: [&str; 7] = [
    "action",
    "blocked_by",
    "outcome",
    "profile",
    "band",
    "reason",
    "rule",
];

impl Proxies {
    /// The keys of their certificate and of its key in [`SECRET`].
    pub fn secret_keys(&self) -> [String; 2] {
        ["crt", "key"].map(|ending| format!("{}.{ending}", self.name))
    }

    /// Those for [`Installation::config_files`] and for [`Installation::waf_files`].
    pub fn config_maps(&self) -> [String; 2] {
        [self.name.clone(), format!("{}-waf", self.name)]
    }
}

impl Installation {
    /// The fields to apply to a workload's template. `certificate` tells one from the next.
    pub fn pod_template(&self, proxies: &Proxies, certificate: &str) -> Value {
        let mounts = self.mounts(proxies);
        let mut template = match proxies.kind {
            ProxyKind::IstioSidecar => workload::for_injector(&proxies.name, &mounts),
            ProxyKind::IstioGateway => workload::for_container(&self.path(CONFIG_FOLDER), &mounts),
            ProxyKind::EnvoyGateway { .. } => json!({
                // Without a cluster, Envoy reads its certificate once, so a new one needs new pods.
                "metadata": {"annotations": {"redan.dev/certificate": certificate}},
                "spec": {
                    "containers": [{
                        "name": "envoy",
                        "volumeMounts": Vec::from_iter(mounts.iter().map(Mount::volume_mount)),
                    }],
                    "volumes": Vec::from_iter(mounts.iter().map(Mount::volume)),
                },
            }),
        };
        template["metadata"]["labels"] = json!({POD_LABEL: proxies.name});
        if let Some(name) = &self.pull_secret {
            template["spec"]["imagePullSecrets"] = json!([{"name": name}]);
        }
        template
    }

    fn mounts(&self, proxies: &Proxies) -> [Mount; 4] {
        let [cert, key] = proxies.secret_keys();
        let files = [(&*cert, "tls.crt"), (&key, "tls.key"), ("ca.crt", "ca.crt")];
        let items = files.map(|(key, path)| json!({"key": key, "path": path}));
        let [settings, waf] = proxies.config_maps();
        let config_map = |name| json!({"configMap": {"name": name}});
        let mounts = [
            (IMAGE_FOLDER, json!({"image": {"reference": self.image}})),
            (
                TLS_FOLDER,
                json!({"secret": {"secretName": SECRET, "items": items}}),
            ),
            (CONFIG_FOLDER, config_map(settings)),
            (WAF_FOLDER, config_map(waf)),
        ];
        mounts.map(|(name, source)| Mount {
            name: format!("redan-{name}"),
            path: self.path(name),
            source,
        })
    }

    /// The cache's stored configuration, and what Istio adds to its bootstrap.
    pub fn config_files(
        &self,
        proxies: &Proxies,
        cache: Option<&redan_cache_core::Config>,
    ) -> BTreeMap<String, Vec<u8>> {
        let mut files = BTreeMap::from([(CACHE_FILE.to_owned(), self.stored_cache(cache))]);
        if !matches!(proxies.kind, ProxyKind::EnvoyGateway { .. }) {
            let wiring = self.wiring(proxies);
            let bootstrap = json!({
                "static_resources": {"clusters": [wiring.cluster]},
                "stats_config": {"stats_tags": LABELS.map(tag)},
            });
            let bootstrap = (workload::BOOTSTRAP_FILE.into(), bootstrap);
            for (path, json) in wiring.sds_files.into_iter().chain([bootstrap]) {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                files.insert(name.into_owned(), format!("{json:#}\n").into());
            }
        }
        files
    }

    /// The WAF's stored configuration.
    pub fn waf_files(&self, bundle: Option<&[u8]>) -> anyhow::Result<BTreeMap<String, Vec<u8>>> {
        Ok([(WAF_FILE.to_owned(), self.stored_waf(bundle)?)].into())
    }
}

/// Makes a label of `.LABEL.VALUE` in a metric's name.
fn tag(label: &str) -> Value {
    let regex = format!(r"^wasmcustom\.redan_\w+(?:\.[^.]+\.[^.]+)*?(\.{label}\.([^.]+))");
    json!({"tag_name": label, "regex": regex})
}

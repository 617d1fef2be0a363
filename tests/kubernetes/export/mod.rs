//! `redan export`.

mod command;
mod controllers;
mod images;
mod live;
mod manifests;
mod order;
mod proxy;
mod stored;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use redan_prerequisites::path_in;
use serde_json::Value;
use tempfile::TempDir;

use crate::Cluster;
use crate::tools::output;

/// The WAF on `/api`, the cache on `/assets`, and neither elsewhere.
const POLICIES: &str = "
[[route]]
path = '/api/{*rest}'
waf_profile = 'api'
[[route]]
path = '/assets/{*rest}'
mode = 'static_cache'
[[route]]
path = '/{*rest}'
waf_profile = false
[waf_profile.api]
block_status = 403
";

/// A user's folder, with a `redan.toml`.
struct Project(TempDir);

impl Project {
    fn new(config: &str) -> Self {
        let project = Self(TempDir::new().unwrap());
        project.write("redan.toml", config);
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    fn redan(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_redan"));
        command.current_dir(&self.0).args(arguments.split(' '));
        command
    }

    fn export(&self, arguments: &str) -> String {
        self.export_with_notes(arguments).0
    }

    /// Standard output and standard error.
    fn export_with_notes(&self, arguments: &str) -> (String, String) {
        let output = self.redan(&format!("export {arguments}")).output().unwrap();
        let [out, notes] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
        assert!(output.status.success(), "{arguments}: {notes}");
        (out, notes)
    }

    fn refusal(&self, arguments: &str) -> String {
        output(&mut self.redan(&format!("export {arguments}"))).expect_err(arguments)
    }

    fn documents(&self, arguments: &str) -> Vec<Value> {
        serde_saphyr::from_multiple(&self.export(arguments)).unwrap()
    }

    fn filter_config(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.export(&format!("filter-config {arguments}"))).unwrap()
    }
}

/// A cluster that knows the kinds of Istio and Envoy Gateway.
fn mesh_cluster() -> Option<Arc<Cluster>> {
    let (crds, cluster) = (path_in("REDAN_CRDS_DIR")?, Cluster::shared()?);
    cluster.define(&crds);
    Some(cluster)
}

fn create_namespace(cluster: &Cluster, name: &str) {
    cluster.kubectl(&["create", "namespace", name]).unwrap();
}

/// Every value under this key, at any depth.
fn find<'a>(json: &'a Value, key: &str) -> Vec<&'a Value> {
    let below: Vec<_> = match json {
        Value::Array(items) => items.iter().collect(),
        Value::Object(members) => members.values().collect(),
        _ => Vec::new(),
    };
    let deeper = below.into_iter().flat_map(|child| find(child, key));
    json.get(key).into_iter().chain(deeper).collect()
}

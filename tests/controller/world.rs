//! A cluster with the chart installed, and what a user does in it.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use redan_harness::tools::output;
use redan_harness::{Cluster, PATIENCE, Process, free_address};
use redan_prerequisites::path_in;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const CONTROLLER: &str = env!("CARGO_BIN_EXE_redan-controller");
pub const CHART: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../envoy/helm/redan-controller"
);
const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

pub struct World {
    pub cluster: Cluster,
    /// In place of the proxy's file system.
    pub mounts: TempDir,
    pub access: PathBuf,
    xds: SocketAddr,
    pub admin: SocketAddr,
}

pub struct Replica {
    pub process: Process,
    pub metrics: SocketAddr,
}

impl World {
    pub fn new() -> Option<Self> {
        Self::on(Cluster::start()?)
    }

    pub fn on(cluster: Cluster) -> Option<Self> {
        let crds = path_in("REDAN_CRDS_DIR")?;
        let install = [
            "install",
            "redan",
            CHART,
            "-n",
            "redan",
            "--create-namespace",
            "--set=image.pullSecret=ours",
        ];
        output(cluster.command("helm").args(install)).unwrap();
        cluster.define(&crds);
        cluster.define(&Path::new(ROOT).join("tests/controller/gateway-api.yaml"));
        let world = Self {
            access: cluster.access_as("redan", "redan-controller"),
            cluster,
            mounts: TempDir::new().unwrap(),
            xds: free_address(),
            admin: free_address(),
        };
        let namespace =
            |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        world.apply(&["infra", "red", "blue", "envoy-gateway-system"].map(namespace));
        Some(world)
    }

    pub fn controller(&self, pod: &str, verb: &str) -> Command {
        let mut command = Command::new(CONTROLLER);
        command
            .env_clear()
            .env("KUBECONFIG", &self.access)
            .env("REDAN_RULES_DIR", self.mounts.path());
        command.args([verb, "--namespace", "redan", "--pod", pod]);
        command
    }

    pub fn start(&self, name: &str, flags: &[&str]) -> Replica {
        self.apply(&[pod("redan", name, &json!({}))]);
        let (mut command, metrics) = (self.controller(name, "run"), free_address());
        command
            .args(["--image=redan", "--unwire-after-secs=1"])
            .args(flags)
            .args([
                format!("--server={}", self.xds),
                format!("--xds={}", self.xds),
                format!("--webhook={}", free_address()),
                format!("--metrics={metrics}"),
                format!("--admin-port={}", self.admin.port()),
                format!("--mount-path={}", self.mounts.path().display()),
            ]);
        let process = Process::spawn(&mut command);
        Replica { process, metrics }
    }

    pub fn apply(&self, objects: &[Value]) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, list.to_string()).unwrap();
        self.kubectl(&format!("apply --server-side -f {}", file.path().display()));
    }

    pub fn kubectl(&self, line: &str) -> String {
        self.cluster
            .kubectl(&Vec::from_iter(line.split(' ')))
            .unwrap()
    }

    /// `what` is as for `kubectl get`.
    pub fn get(&self, what: &str) -> Value {
        let text = self.kubectl(&format!("get {what} -o json --ignore-not-found"));
        serde_json::from_str(&text).unwrap_or_default()
    }

    /// Marks the pod as running, which is the kubelet's part.
    pub fn run_pod(&self, namespace: &str, name: &str, labels: &Value) {
        self.apply(&[pod(namespace, name, labels)]);
        let status = json!({"status": {"phase": "Running"}});
        self.kubectl(&format!(
            "-n {namespace} patch pod {name} --subresource=status --type=merge -p {status}"
        ));
    }

    /// Waits until `Enforced` has this reason and text for the policy's present generation.
    #[track_caller]
    pub fn expect(&self, policy: &Value, reason: &str, text: &str) -> Value {
        let [namespace, name] =
            ["namespace", "name"].map(|key| policy["metadata"][key].as_str().unwrap());
        let what = format!("-n {namespace} {} {name}", policy["kind"].as_str().unwrap());
        self.wait_for(&what, |stored| {
            let enforced = &stored["status"]["conditions"][1];
            enforced["observedGeneration"] == stored["metadata"]["generation"]
                && enforced["reason"] == reason
                && enforced["message"]
                    .as_str()
                    .is_some_and(|own| own.contains(text))
        })
    }

    /// Applies the policy, and then waits as [`Self::expect`] does.
    #[track_caller]
    pub fn set(&self, policy: &Value, reason: &str, text: &str) -> Value {
        self.apply(std::slice::from_ref(policy));
        self.expect(policy, reason, text)
    }

    #[track_caller]
    pub fn wait_for(&self, what: &str, is_ready: impl Fn(&Value) -> bool) -> Value {
        let deadline = std::time::Instant::now() + PATIENCE;
        loop {
            let found = self.get(what);
            if is_ready(&found) {
                return found;
            }
            assert!(std::time::Instant::now() < deadline, "{what}: {found:#}");
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    /// Runs the `redan` that was built with the workspace.
    pub fn redan(&self, arguments: &[&str]) -> String {
        let mut redan = Command::new(Path::new(CONTROLLER).with_file_name("redan"));
        output(redan.args(arguments).current_dir(&self.mounts)).unwrap()
    }
}

fn pod(namespace: &str, name: &str, labels: &Value) -> Value {
    let mut pod = object(
        "v1",
        "Pod",
        &format!("{namespace}/{name}"),
        json!({"containers": [{"name": "app", "image": "app"}]}),
    );
    pod["metadata"]["labels"] = labels.clone();
    pod
}

pub fn object(version: &str, kind: &str, path: &str, spec: Value) -> Value {
    let (namespace, name) = path.split_once('/').unwrap();
    json!({"apiVersion": version, "kind": kind, "metadata": {"namespace": namespace, "name": name}, "spec": spec})
}

pub fn config_map(path: &str, data: Value) -> Value {
    let (namespace, name) = path.split_once('/').unwrap();
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": namespace, "name": name}, "data": data})
}

/// `target` is `KIND/NAME`, or `KIND/NAME/RULE`.
pub fn policy(kind: &str, path: &str, target: &str, mut spec: Value) -> Value {
    let parts = Vec::from_iter(target.split('/'));
    let group = if parts[0] == "Deployment" {
        "apps"
    } else {
        "gateway.networking.k8s.io"
    };
    spec["targetRefs"] = json!([{"group": group, "kind": parts[0], "name": parts[1]}]);
    if let Some(rule) = parts.get(2) {
        spec["targetRefs"][0]["sectionName"] = json!(rule);
    }
    object("redan.dev/v1alpha1", kind, path, spec)
}

pub fn waf(path: &str, target: &str, spec: Value) -> Value {
    policy("WafPolicy", path, target, spec)
}

pub fn gateway(path: &str) -> Value {
    let listeners = json!([{"name": "http", "port": 80, "protocol": "HTTP"}]);
    object(
        "gateway.networking.k8s.io/v1",
        "Gateway",
        path,
        json!({"listeners": listeners, "allowedListeners": {"namespaces": {"from": "All"}}}),
    )
}

/// One that this Gateway in `infra` has accepted.
pub fn listener_set(path: &str, gateway: &str, port: u16) -> Value {
    let listeners = json!([{"name": "web", "port": port, "protocol": "HTTP"}]);
    let spec =
        json!({"parentRef": {"namespace": "infra", "name": gateway}, "listeners": listeners});
    let mut set = object("gateway.networking.k8s.io/v1", "ListenerSet", path, spec);
    set["status"] = json!({"conditions": [{"type": "Accepted", "status": "True"}]});
    set
}

/// A route of `infra/public`, with its controller's answer.
pub fn route(kind: &str, path: &str, mut spec: Value, reason: &str) -> Value {
    let parent = json!({"namespace": "infra", "name": "public"});
    spec["parentRefs"] = json!([parent]);
    let mut route = object("gateway.networking.k8s.io/v1", kind, path, spec);
    route["status"] = json!({"parents": [{"parentRef": parent, "conditions": [{"type": "Accepted", "reason": reason}]}]});
    route
}

/// Its pods have the label `app` with its name.
pub fn deployment(path: &str, container: &str, labels: Value) -> Value {
    let own = json!({"app": path.split_once('/').unwrap().1});
    let template = json!({"metadata": {"labels": own}, "spec": {"containers": [{"name": container, "image": "proxy"}]}});
    let mut deployment = object(
        "apps/v1",
        "Deployment",
        path,
        json!({"selector": {"matchLabels": own}, "template": template}),
    );
    deployment["metadata"]["labels"] = labels;
    deployment
}

/// The Gateway `infra/public`, as istiod makes it.
pub fn istio_gateway() -> [Value; 2] {
    let labels = json!({"gateway.networking.k8s.io/gateway-name": "public", "gateway.istio.io/managed": "istio.io-gateway-controller"});
    [
        gateway("infra/public"),
        deployment("infra/public-istio", "istio-proxy", labels),
    ]
}

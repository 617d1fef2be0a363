//! The Helm chart: admitted by a real API server, and its pods' commands run as processes.

mod node;

use std::process::Command;

use redan_harness::{Origin, Process, free_address, get, until};
use serde_json::{Value, json};

use self::node::Node;
use crate::Cluster;
use crate::tools::{output, tool};

const REDAN: &str = env!("CARGO_BIN_EXE_redan");
const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../envoy/helm/redan");
const GATEWAY: &str = concat!(
    "--values=",
    env!("CARGO_MANIFEST_DIR"),
    "/../envoy/helm/gateway-values.yaml"
);
/// Every branch of the templates that the defaults and the gateway's example leave out.
const OPTIONS: &[&str] = &[
    "--set=existingConfigMap=mine,gateway.enabled=true,gateway.service.type=ClusterIP",
    "--set=mounts.configMaps={crs,crs.data},mounts.secrets={site},image.pullSecrets={pull}",
    "--set=controlPlane.maxUnavailable=50%,controlPlane.nodeSelector.pool=edge",
    "--set=controlPlane.podAnnotations.a=b,gateway.podAnnotations.a=b",
    "--set=gateway.service.annotations.a=b,gateway.tolerations[0].operator=Exists",
    "--set=state.existingClaim=kept,controlPlane.replicas=1",
];

fn helm(command: &str, values: &[&str]) -> Option<Result<String, String>> {
    Some(output(tool("helm")?.args([command, CHART]).args(values)))
}

/// Applies the chart in a namespace that enforces `restricted`, and gives the stored objects.
fn install(cluster: &Cluster, namespace: &str, values: &[&str]) -> Vec<Value> {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let metadata = json!({"name": namespace, "labels": labels});
    let manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    cluster.apply(&manifest.to_string()).unwrap();
    let mut helm = cluster.command("helm");
    helm.args(["template", "redan", CHART, "--namespace", namespace]);
    cluster.apply(&output(helm.args(values)).unwrap()).unwrap()
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|o| o["kind"] == kind).collect()
}

/// Admission judges only pods, and there is no controller to make them.
fn pod_of(deployment: &Value) -> Value {
    let mut pod = deployment["spec"]["template"].clone();
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    for key in ["name", "namespace"] {
        pod["metadata"][key] = deployment["metadata"][key].clone();
    }
    pod
}

#[test]
fn it_passes_lint_and_names_values_that_cannot_work() {
    for values in [&[][..], &[GATEWAY]] {
        let Some(lint) = helm("lint", &[values, &["--strict"]].concat()) else {
            return;
        };
        lint.unwrap();
    }
    for (value, cause) in [
        ("--set=controlPlane.replica=3", "replica"),
        ("--set=gateway.enabled=true", "does not listen on it"),
        ("--set=config=[XDS]", "the chart adds [xds]"),
        ("--set=config=[acme]", "state.existingClaim"),
        ("--set=config=[rollout]", "add [store]"),
        ("--set=state.existingClaim=a", "cannot share"),
        ("--set=existingConfigMap=a,files.b=c", "have no effect"),
    ] {
        let refusal = helm("template", &[value]).unwrap().unwrap_err();
        assert!(refusal.contains(cause), "{value}: {refusal}");
    }
}

#[test]
fn its_pods_are_admitted_as_restricted_and_each_has_its_own_budget_and_service() {
    let Some(cluster) = Cluster::shared() else {
        return;
    };
    for (namespace, values, workloads) in [
        ("chart-default", &[][..], 1),
        ("chart-gateway", &[GATEWAY], 2),
        ("chart-options", OPTIONS, 2),
    ] {
        let objects = install(&cluster, namespace, values);
        let deployments = of_kind(&objects, "Deployment");
        assert_eq!(deployments.len(), workloads);
        for mut pod in deployments.into_iter().map(pod_of) {
            cluster.apply(&pod.to_string()).unwrap();
            let selects_it = |o: &&Value| {
                let selector = &o["spec"]["selector"];
                *selector.get("matchLabels").unwrap_or(selector) == pod["metadata"]["labels"]
            };
            assert_eq!(objects.iter().filter(selects_it).count(), 3);

            pod["metadata"]["name"] = "root".into();
            pod["spec"]["securityContext"]["runAsNonRoot"] = false.into();
            let refusal = cluster.apply(&pod.to_string()).unwrap_err();
            assert!(refusal.contains("violates PodSecurity"), "{refusal}");
        }
        if let [config] = of_kind(&objects, "ConfigMap")[..] {
            let node = Node::new(config, free_address());
            let pod = pod_of(named(&objects, "redan"));
            node.mount(&pod);
            let file = node.localise("/etc/redan/config/redan.toml");
            output(Command::new(REDAN).args(["check", "--config", &file])).unwrap();
        }
    }
}

fn named<'a>(objects: &'a [Value], name: &str) -> &'a Value {
    let mut deployments = of_kind(objects, "Deployment").into_iter();
    deployments.find(|d| d["metadata"]["name"] == name).unwrap()
}

#[tokio::test]
async fn its_gateway_gets_its_rules_from_its_control_plane() {
    let Some(cluster) = Cluster::shared() else {
        return;
    };
    let objects = install(&cluster, "chart-run", &[GATEWAY]);
    drop(cluster);
    let origin = Origin::saying("ok").await;
    let node = Node::new(of_kind(&objects, "ConfigMap")[0], origin.address);
    let [plane, gateway] = ["redan", "redan-gateway"].map(|name| pod_of(named(&objects, name)));
    node.mount(&plane);
    node.mount(&gateway);

    let container = &plane["spec"]["containers"][0];
    let mut redan = Process::spawn(&mut node.command(container));
    redan.logged("serving xDS").await;
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        assert_eq!(node.probe(&container[probe]["httpGet"]), "200");
    }
    let status = json!({"scheme": "HTTPS", "path": "/status"});
    assert_eq!(node.probe(&status), "401");

    output(&mut node.command(&gateway["spec"]["initContainers"][0])).unwrap();
    let mut envoy = Process::spawn(&mut node.command(&gateway["spec"]["containers"][0]));
    // The readiness probe. The first request after it must be served, and inspected.
    until("the gateway's port", async || {
        assert!(!envoy.has_ended());
        tokio::net::TcpStream::connect(node.http).await.is_ok()
    })
    .await;
    assert_eq!(get(node.http, "/internal").await.status, 403);
    assert_eq!(get(node.http, "/?id=1%20or%201=1").await.status, 400);
    assert_eq!(get(node.http, "/").await.text(), "ok");

    let mut purge = Command::new(REDAN);
    purge.current_dir(node.localise(container["workingDir"].as_str().unwrap()));
    purge.args(["purge", "--config", "redan.toml", "--all", "--timeout=60"]);
    assert_eq!(output(&mut purge).unwrap(), "Purged on 1 of 1 Envoy.\n");
}

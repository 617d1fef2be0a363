//! Every kind of manifest, in the API server.

use serde_json::{Value, json};

use super::{POLICIES, Project, create_namespace, find, mesh_cluster};
use crate::Cluster;

const URL: &str = "--module-url https://modules.test/redan";
const LIVE: &str = "--live redan.redan.svc:18000";

#[test]
fn the_api_server_takes_each_manifest_as_it_was_meant() {
    let Some(cluster) = mesh_cluster() else {
        return;
    };
    create_namespace(&cluster, "istio-system");
    let project = Project::new(POLICIES);
    each_target_and_order(&cluster, &project);
    live_pods_have_the_files_that_envoy_reads(&cluster, &project);
    a_wrong_field_is_refused(&cluster, &project);
    text_stays_text(&cluster);
    an_oversize_manifest_comes_with_a_remedy_that_works(&cluster);
}

fn each_target_and_order(cluster: &Cluster, project: &Project) {
    let gateway =
        |name| json!([{"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": name}]);
    let inbound = json!([{"mode": "SERVER"}]);
    let cases = [
        (
            "istio --kind wasm-plugin".to_owned(),
            "matchLabels",
            json!({"istio": "ingressgateway"}),
        ),
        (
            format!("istio --kind wasm-plugin --proxy sidecar {URL}"),
            "context",
            json!("SIDECAR_INBOUND"),
        ),
        (
            format!("istio --proxy waypoint {URL}"),
            "targetRefs",
            gateway("waypoint"),
        ),
        (
            format!("istio --kind traffic-extension --proxy sidecar -l on=no,v=1.10 {URL}"),
            "matchLabels",
            json!({"on": "no", "v": "1.10"}),
        ),
        (
            "istio --kind traffic-extension --gateway edge --pull-secret pull".to_owned(),
            "imagePullSecret",
            json!("pull"),
        ),
        (
            format!("istio --kind envoy-filter --proxy sidecar -l app=shop {URL}"),
            "context",
            json!("SIDECAR_INBOUND"),
        ),
        (
            format!("istio --kind envoy-filter --gateway edge {URL}"),
            "targetRefs",
            gateway("edge"),
        ),
        (
            "envoy-gateway --pull-secret pull".to_owned(),
            "targetRefs",
            gateway("eg"),
        ),
        (
            format!("envoy-gateway --gateway edge {URL}"),
            "targetRefs",
            gateway("edge"),
        ),
    ];
    for (index, (arguments, key, expected)) in cases.into_iter().enumerate() {
        let manifests = project.export(&format!("{arguments} --name case-{index}"));
        let stored = Value::from(cluster.apply(&manifests).expect(&arguments));
        let mut found = find(&stored, key);
        found.dedup();
        assert_eq!(found, [&expected], "{arguments}");
        if !manifests.contains("pluginConfig") {
            continue;
        }
        let phases = [0, 1].map(|filter| stored[filter]["spec"]["phase"].as_str());
        assert_eq!(phases, [Some("AUTHN"), None], "{arguments}");
        assert_eq!(find(&stored, "failStrategy"), ["FAIL_RELOAD"; 2]);
        let matches = [0, 1].map(|filter| stored[filter]["spec"].get("match"));
        let expected = arguments.contains("sidecar").then_some(&inbound);
        assert_eq!(matches, [expected; 2], "{arguments}");
    }
}

fn live_pods_have_the_files_that_envoy_reads(cluster: &Cluster, project: &Project) {
    let labels = json!({"app": "proxy"});
    let pod = json!({"containers": [{"name": "istio-proxy", "image": "proxy.test/proxy"}]});
    let patched = |name: &str, patch: &str| {
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        let deployment = json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
            "spec": {"selector": {"matchLabels": labels}, "template": template},
        });
        cluster.apply(&deployment.to_string()).unwrap();
        let stored = cluster.kubectl(&["patch", "deployment", name, "-o", "json", "-p", patch]);
        serde_json::from_str::<Value>(&stored.unwrap()).unwrap()["spec"].take()
    };
    for (name, arguments) in [
        ("sidecar", "istio --proxy sidecar"),
        ("ingress", "istio"),
        ("gateway-api", "istio --gateway edge"),
        ("envoy-gateway", "envoy-gateway --listener http,https"),
    ] {
        let arguments = format!("{arguments} {LIVE} --name {name} --pull-secret pull");
        let mut stored = cluster.apply(&project.export(&arguments)).expect(name);
        let pod = match name {
            "envoy-gateway" => stored[0]["spec"]["provider"].clone(),
            "gateway-api" => patched(name, stored[1]["data"]["deployment"].as_str().unwrap()),
            _ => patched(name, &project.export(&format!("{arguments} --patch"))),
        };
        let embedded = |json: &Value| serde_json::from_str::<Value>(json.as_str()?).ok();
        stored.extend(embedded(&stored[0]["data"]["custom_bootstrap.json"]));
        let annotation = find(&pod, "sidecar.istio.io/userVolumeMount").pop();
        let mounts = annotation.and_then(embedded).unwrap_or(pod.clone());

        let (stored, folders) = (Value::from(stored), find(&mounts, "mountPath"));
        let files = find(&stored, "filename");
        assert!(files.len() >= 5, "{name}: {files:?}");
        for file in files {
            let (folder, _) = file.as_str().unwrap().rsplit_once('/').unwrap();
            assert!(folders.contains(&&json!(folder)), "{name}: {file}");
        }
        assert_eq!(find(&pod, "reference").len(), 2, "{name}");
        assert_eq!(find(&pod, "secretName"), ["redan-client"], "{name}");
        assert_eq!(find(&pod, "imagePullSecrets"), [&json!([{"name": "pull"}])]);
    }
}

fn a_wrong_field_is_refused(cluster: &Cluster, project: &Project) {
    for (host, field) in [("istio", "configPatches"), ("envoy-gateway", "mergeType")] {
        let manifests = project.export(&format!("{host} --name wrong {URL}"));
        let refusal = cluster.apply(&manifests.replace(field, "misspelt"));
        assert!(refusal.unwrap_err().contains("unknown field"), "{host}");
    }
}

fn text_stays_text(cluster: &Cluster) {
    let long = "two  spaces and a long line ".repeat(8);
    let texts = [
        "off",
        "Y",
        "no",
        "~",
        "null",
        "1e3",
        "0x1f",
        "0o17",
        "017",
        "1_000",
        "12:30",
        "2026-01-02",
        ".inf",
        "<<",
        "=",
        "a: b",
        "a #b",
        "- a",
        "*a",
        "&a",
        "!a",
        "{a}",
        "'a\"",
        " a ",
        "\ta",
        "a\n---\nkind: Secret\n",
        " a\n\n",
        "a\r\nb",
        "a\u{85}b\u{2028}c",
        "a\n\u{2028}kind: x",
        "é\u{7f}",
        &long,
    ];
    let route = |text: &&str| {
        let value = toml::Value::from(*text);
        format!(
            "[[route]]\nmetadata = {{filter = 'f', key = 'k', value = {value}}}\nwaf_profile = 'on'\n"
        )
    };
    let routes: String = texts.iter().map(route).collect();
    let project = Project::new(&format!("{routes}[waf_profile.on]\nmode = 'off'"));
    let stored =
        cluster.apply(&project.export(&format!("istio --kind wasm-plugin --name text {URL}")));
    let stored = &stored.unwrap()[0]["spec"]["pluginConfig"];
    assert_eq!(find(stored, "value"), texts);
    assert_eq!(stored["profiles"], json!({"on": {"mode": "off"}}));
}

fn an_oversize_manifest_comes_with_a_remedy_that_works(cluster: &Cluster) {
    // Each `<` takes six bytes in the copy that `kubectl` keeps.
    let sized = |kib: usize| {
        let comment = "<".repeat((kib << 10) / 6);
        Project::new(&format!(
            "[waf_profile.default]\ndirectives = '# {comment}'"
        ))
    };
    let arguments = format!("istio --kind wasm-plugin --name large {URL}");
    let (manifest, notes) = sized(255).export_with_notes(&arguments);
    assert!(!notes.contains("--server-side"), "{notes}");
    cluster.apply(&manifest).unwrap();

    let project = sized(256);
    let (manifest, notes) = project.export_with_notes(&arguments);
    assert!(notes.contains("--server-side"), "{notes}");
    assert!(cluster.apply(&manifest).unwrap_err().contains("Too long"));
    project.write("large.yaml", &manifest);
    let path = project.path("large.yaml");
    let applied = cluster.kubectl(&["apply", "--server-side", "-f", path.to_str().unwrap()]);
    applied.unwrap();

    assert!(sized(1600).refusal(&arguments).contains("--live"));
}

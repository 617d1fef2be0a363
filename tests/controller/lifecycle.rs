//! Restarts, replicas, other people's objects, and the end.

use std::process::Command;

use redan_harness::tools::{output, tool};
use redan_harness::{Cluster, Origin, Signal};
use serde_json::{Value, json};

use crate::proxy::Proxy;
use crate::world::{
    CHART, CONTROLLER, World, config_map, deployment, gateway, istio_gateway, listener_set, waf,
};

const ALL: &str = "1 of 1 proxies run this version";
const OURS: &str = "configmaps,secrets,envoyfilters,envoypatchpolicies,validatingwebhookconfigurations -A -l app.kubernetes.io/managed-by=redan-controller";

fn count(list: &Value) -> usize {
    list["items"].as_array().map_or(0, Vec::len)
}

#[test]
fn the_chart_has_the_definitions_of_this_build() {
    let redan = std::path::Path::new(CONTROLLER).with_file_name("redan");
    let printed = output(Command::new(redan).args(["export", "crds"])).unwrap();
    let in_chart = include_str!("../../envoy/helm/redan-controller/crds/policies.yaml");
    assert!(
        printed == in_chart,
        "write the output of `redan export crds` to the chart's crds/policies.yaml"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn proxies_keep_their_policy_through_restarts_and_lose_all_of_ours_in_the_end() {
    let Some(world) = World::new() else { return };
    let origin = Origin::saying("").await;
    world.apply(&istio_gateway());
    let untouched = world.get("-n infra deployment public-istio")["spec"].take();
    let policy = |spec| waf("infra/all", "Gateway/public", spec);
    let mut first = world.start("first", &[]);
    first.process.logged("serving xDS").await;
    let mut second = world.start("second", &[]);
    world.apply(&[policy(json!({"blockStatus": 410}))]);
    let proxy = Proxy::start(&world, "proxy", &["app"], &origin).await;
    world.expect(&policy(json!({})), "Enforced", ALL);
    let wired = world.get("-n infra deployment public-istio")["spec"].take();

    // The next leader has the last good version, and restarts no proxy.
    world.set(
        &policy(json!({"blockStatus": 99})),
        "Invalid",
        "blockStatus: 99 is not between",
    );
    assert!(!second.process.stderr().contains("leads"));
    first.process.signal(Signal::TERM);
    second.process.logged("connected for redan.waf").await;
    let leaders = world.get("-n redan pods -l redan.dev/leader");
    assert_eq!(
        (count(&leaders), &leaders["items"][0]["metadata"]["name"]),
        (1, &json!("second"))
    );
    assert_eq!(proxy.attack("app").await, 410);
    assert_eq!(world.get("-n infra deployment public-istio")["spec"], wired);

    // A proxy that starts alone has the policy of the last edit.
    let stored = || world.get("-n infra configmaps")["items"].take();
    let before = stored();
    world.set(&policy(json!({"blockStatus": 411})), "Enforced", ALL);
    world.wait_for("-n infra configmaps", |now| now["items"] != before);
    second.process.signal(Signal::KILL);
    drop(proxy);
    let proxy = Proxy::start(&world, "proxy", &["app"], &origin).await;
    assert_eq!(
        [proxy.attack("app").await, proxy.status("/app").await],
        [411, 200]
    );
    drop(proxy);

    let mut third = world.start("second", &["--certificate-secs=10", "--pull-secret=ours"]);
    other_peoples_objects(&world);
    an_operators_workload(&world);
    envoy_gateway(&world);
    new_listeners(&world);
    its_rights(&world);

    output(&mut world.controller("job", "uninstall")).unwrap();
    assert!(!third.process.ended().await.success());
    let left = world.get(OURS);
    assert_eq!(
        (count(&left), &left["items"][0]["metadata"]["name"]),
        (1, &json!("lookalike"))
    );
    assert_eq!(
        world.get("-n infra deployment public-istio")["spec"],
        untouched
    );
    world.expect(&policy(json!({})), "Uninstalled", "");
    let events = world.kubectl("get events -n infra");
    assert!(
        events.contains("RedanWired") && events.contains("RedanUnwired"),
        "{events}"
    );
}

fn other_peoples_objects(world: &World) {
    let mut own_override = deployment("red/app", "app", json!({}));
    own_override["spec"]["template"]["metadata"]["annotations"] =
        json!({"sidecar.istio.io/bootstrapOverride": "mine"});
    world.apply(&[own_override, deployment("blue/plain", "app", json!({}))]);
    world.run_pod("blue", "plain", &json!({"app": "plain"}));
    world.set(
        &waf("red/app", "Deployment/app", json!({})),
        "NotWired",
        "bootstrapOverride",
    );
    world.set(
        &waf("blue/plain", "Deployment/plain", json!({})),
        "NotWired",
        "its pods have no Istio sidecar",
    );
    for what in ["-n red deployment app", "-n blue deployment plain"] {
        assert_eq!(world.get(what)["metadata"]["generation"], 1);
    }
    world.kubectl("-n red delete wafpolicy app");
    world.wait_for("-n red configmaps,secrets,envoyfilters", |left| {
        count(left) == 0
    });

    world.kubectl("-n red create secret generic redan-proxies");
    world.set(
        &waf("red/app", "Deployment/app", json!({})),
        "NotWired",
        "Secret red/redan-proxies is someone else's",
    );
}

fn an_operators_workload(world: &World) {
    let workload = deployment("blue/operated", "app", json!({}));
    let mut lookalike = config_map("blue/lookalike", json!({}));
    lookalike["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "redan-controller"});
    let metadata = json!({"namespace": "blue", "name": "default"});
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata, "imagePullSecrets": [{"name": "theirs"}]});
    world.apply(&[workload.clone(), lookalike, account]);
    // The pod of a Job, which the selector matches too.
    world.run_pod("blue", "migration", &json!({"app": "operated"}));
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "operated", "uid": "1", "controller": true});
    let owned = json!({"metadata": {"ownerReferences": [owner]}});
    world.kubectl(&format!(
        "-n blue patch pod migration --type=merge -p {owned}"
    ));
    let policy = waf("blue/operated", "Deployment/operated", json!({}));
    world.set(&policy, "NoProxies", "no pod is running");

    let reset =
        json!([{"op": "replace", "path": "/spec/template", "value": workload["spec"]["template"]}]);
    for _ in 0..3 {
        world.wait_for("-n blue deployment operated", |own| {
            let secrets = &own["spec"]["template"]["spec"]["imagePullSecrets"];
            *secrets == json!([{"name": "ours"}, {"name": "theirs"}])
        });
        world.kubectl(&format!(
            "-n blue patch deployment operated --type=json -p {reset}"
        ));
    }
    world.expect(
        &policy,
        "NotWired",
        "something keeps taking Redan's fields out",
    );
}

#[test]
fn without_image_volumes_no_pod_is_replaced() {
    let Some(world) = Cluster::with_gates("ImageVolume=false").and_then(World::on) else {
        return;
    };
    world.apply(&istio_gateway());
    let _controller = world.start("one", &[]);
    let policy = waf("infra/all", "Gateway/public", json!({}));
    world.set(&policy, "NotWired", "this cluster has no image volumes");
    assert_eq!(
        world.get("-n infra deployment public-istio")["metadata"]["generation"],
        1
    );
}

fn envoy_gateway(world: &World) {
    let labels = json!({"gateway.envoyproxy.io/owning-gateway-namespace": "infra", "gateway.envoyproxy.io/owning-gateway-name": "eg"});
    world.apply(&[
        gateway("infra/eg"),
        deployment("blue/impostor", "envoy", labels.clone()),
    ]);
    let policy = waf("infra/eg", "Gateway/eg", json!({}));
    world.set(
        &policy,
        "NoProxies",
        "has made a Deployment for Gateway infra/eg",
    );

    // The listeners stay as they are until a new pod has shown that it can run.
    world.run_pod("envoy-gateway-system", "old", &json!({"app": "eg"}));
    world.apply(&[deployment("envoy-gateway-system/eg", "envoy", labels)]);
    let what = "-n envoy-gateway-system deployment eg";
    let certificate = |own: &Value| {
        own["spec"]["template"]["metadata"]["annotations"]["redan.dev/certificate"].clone()
    };
    let first = world.wait_for(what, |own| certificate(own).is_string());
    world.wait_for(what, |renewed| certificate(renewed) != certificate(&first));
    assert_eq!(count(&world.get("-n infra envoypatchpolicies")), 0);
    world.run_pod(
        "envoy-gateway-system",
        "new",
        &first["spec"]["template"]["metadata"]["labels"],
    );
    world.expect(&policy, "NotWired", "enableEnvoyPatchPolicy");
    assert_eq!(count(&world.get("-n infra envoypatchpolicies")), 1);
    assert_eq!(
        world.get("-n blue deployment impostor")["metadata"]["generation"],
        1
    );
}

/// The test answers for Envoy Gateway.
fn new_listeners(world: &World) {
    let what = |index| {
        format!(
            "-n infra envoypatchpolicy {}",
            world.get("-n infra envoypatchpolicies")["items"][index]["metadata"]["name"]
                .as_str()
                .unwrap()
        )
    };
    let answer = |index: usize, reason: &str, message: &str| {
        let condition = json!({"type": "Programmed", "status": "False", "reason": reason, "message": message,
            "observedGeneration": world.get(&what(index))["metadata"]["generation"], "lastTransitionTime": "2027-01-01T00:00:00Z"});
        let ancestor = json!({"ancestorRef": {"name": "eg"}, "controllerName": "a.test/b", "conditions": [condition]});
        let status = json!({"status": {"ancestors": [ancestor]}});
        world.kubectl(&format!(
            "patch {} --subresource=status --type=merge -p {status}",
            what(index)
        ));
    };
    answer(
        0,
        "ResourceNotFound",
        "v3.Listener/tcp-80,v3.Listener/udp-80,v3.Listener/infra/eg/http-quic",
    );
    let both = world.wait_for("-n infra envoypatchpolicies", |all| count(all) == 2);
    let checked = both["items"][1]["spec"]["jsonPatches"].as_array().unwrap();
    assert!(checked.iter().all(|own| own["name"] == "infra/eg/http"));
    answer(1, "Invalid", "hidden-error");
    world.expect(
        &waf("infra/eg", "Gateway/eg", json!({})),
        "NotWired",
        "-check: hidden-error",
    );

    let mut edited = gateway("infra/eg");
    edited["spec"]["listeners"][0]["name"] = json!("renamed");
    for (object, name) in [
        (edited, "infra/eg/renamed"),
        (listener_set("blue/own", "eg", 81), "infra/eg/blue/own/web"),
    ] {
        let is_patched = |patch: &Value| patch["spec"].to_string().contains(name);
        std::thread::scope(|scope| {
            let applying = scope.spawn(|| world.apply(&[object]));
            world.wait_for(&what(0), is_patched);
            assert!(
                !applying.is_finished(),
                "{name} did not wait for Envoy Gateway"
            );
            answer(0, "ResourceNotFound", "none");
        });
    }
}

fn its_rights(world: &World) {
    world.apply(&[config_map("blue/theirs", json!({}))]);
    let patch = |pod: Value| {
        format!(
            "-n blue patch deployment plain -p {}",
            json!({"spec": {"template": {"spec": pod}}})
        )
    };
    let in_proxy = |container: Value| {
        patch(json!({"containers": [container]}))
            .replace("blue", "infra")
            .replace("plain", "public-istio")
    };
    let secret = json!({"secretKeyRef": {"name": "s", "key": "k"}});
    for line in [
        "-n blue get secrets".to_owned(),
        "-n redan get secret sh.helm.release.v1.redan.v1".to_owned(),
        "-n blue create secret generic other".to_owned(),
        "-n blue delete configmap theirs".to_owned(),
        "-n blue label configmap theirs app.kubernetes.io/managed-by=redan-controller".to_owned(),
        "-n blue delete deployment plain".to_owned(),
        "-n infra delete wafpolicy all".to_owned(),
        "-n blue set image deployment/plain app=other".to_owned(),
        format!(
            "patch validatingwebhookconfiguration redan-controller --type=json -p {}",
            json!([{"op": "add", "path": "/webhooks/0/rules/0/apiGroups/-", "value": ""}])
        ),
        patch(json!({"serviceAccountName": "admin"})),
        patch(json!({"containers": [{"name": "extra", "image": "extra"}]})),
        patch(json!({"volumes": [{"name": "redan-host", "hostPath": {"path": "/"}}]})),
        in_proxy(json!({"name": "istio-proxy", "env": [{"name": "A", "valueFrom": secret}]})),
    ] {
        let mut kubectl = world.cluster.command("kubectl");
        let refusal = output(
            kubectl
                .env("KUBECONFIG", &world.access)
                .args(line.split(' ')),
        )
        .unwrap_err();
        assert!(
            refusal.to_lowercase().contains("forbidden") || refusal.contains("denied request"),
            "{line}: {refusal}"
        );
    }
}

#[test]
fn the_chart_passes_lint_and_has_proxies_scraped_where_it_can() {
    let helm = |words: &[&str]| Some(output(tool("helm")?.args(words).arg(CHART)));
    let Some(lint) = helm(&["lint", "--strict"]) else {
        return;
    };
    lint.unwrap();
    let render = |flag| helm(&["template", "--kube-version=1.35", flag]).unwrap();
    let with_operator = render("--api-versions=monitoring.coreos.com/v1/PodMonitor").unwrap();
    assert!(with_operator.contains("PodMonitor") && with_operator.contains("targetLabel"));
    assert!(!render("--set=replicas=1").unwrap().contains("PodMonitor"));
    assert!(render("--set=replica=1").unwrap_err().contains("replica"));
}

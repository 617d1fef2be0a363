"""What a user does with policies, and sees, in either mesh."""

import contextlib
import http.client
import json
import re
import threading
import urllib.parse
from collections.abc import Iterator

import cluster
import network
from chart import GUIDE, Chart
from cluster import Object, kubectl, read
from kubelet import Pod, data
from processes import becomes, running, until
from project import ATTACK, DOCS, Project

CHART = DOCS.parent / "envoy/helm/redan-controller"
MADE = "configmaps,secrets,envoypatchpolicies,envoyfilters.networking.istio.io"
MADE += ",validatingwebhookconfigurations"


def example(kind: str) -> str:
    """The guide's first policy of a kind."""
    blocks = re.findall(r"```yaml\n(.*?)```", GUIDE, re.DOTALL)
    text = next(block for block in blocks if f"kind: {kind}" in block)
    return text if cluster.CRS else text.replace('  crs: "4"\n', "")


def condition(kind: str, which: str, name: str = "shop") -> Object:
    policy = read("shop", kind, name)
    conditions = policy.get("status", {}).get("conditions", [])
    current = policy["metadata"]["generation"]
    return next(
        (
            c
            for c in conditions
            if (c["type"], c["observedGeneration"]) == (which, current)
        ),
        {"reason": None, "message": ""},
    )


def create_gateway(gateway_class: str, *routes: Object) -> None:
    """`infra/public`, with these routes in the namespace `shop`."""
    for namespace in ["infra", "shop"]:
        cluster.create_namespace(namespace)
    gateway = cluster.gateway("public", gateway_class, http=80)
    gateway["spec"]["listeners"][0]["allowedRoutes"] = {"namespaces": {"from": "All"}}
    for route in routes:
        route["spec"]["parentRefs"] = [{"name": "public", "namespace": "infra"}]
    cluster.apply("infra", gateway)
    cluster.apply("shop", *routes)


def delete_gateways() -> None:
    """With their Deployments, as no garbage collector runs."""
    kubectl("delete", "gateways.gateway.networking.k8s.io,httproutes", "-A", "--all")
    for label in [
        "gateway.istio.io/managed",
        "gateway.envoyproxy.io/owning-gateway-name",
    ]:
        kubectl("delete", "deployments", "-A", "-l", label)


class Policies(Project):
    """The subclass has the proxy `self.proxy`, whose application is under `/shop`."""

    proxy: Pod
    # In place of the guide's HTTPRoute.
    targets: tuple[Object, ...] = ()

    def install(self, *values: str) -> None:
        self.chart = Chart(self.folder, "unwireAfterSeconds=3", *values)
        self.addCleanup(kubectl, "delete", "redan", "--all", "-A", "--wait=false")
        self.addCleanup(
            self.sh, "helm uninstall redan -n redan --no-hooks --ignore-not-found"
        )
        webhook = ["validatingwebhookconfiguration", "redan-controller"]
        self.addCleanup(kubectl, "delete", *webhook, "--ignore-not-found")
        self.addCleanup(self.chart.kill)
        self.chart.start("controller-1", "controller-2")

    def apply_example(self, kind: str) -> None:
        text = example(kind)
        if self.targets:
            text = re.sub(
                "targetRefs: .*", f"targetRefs: {json.dumps(self.targets)}", text
            )
        kubectl("apply", "-f", "-", stdin=text)

    def edit(self, kind: str = "wafpolicy", **spec: object) -> None:
        patch = json.dumps({"spec": spec})
        kubectl("-n", "shop", "patch", kind, "shop", "--type=merge", "-p", patch)

    def wait(self, kind: str = "wafpolicy", reason: str = "Enforced") -> str:
        def message() -> str:
            found = condition(kind, "Enforced")
            assert found["reason"] == reason, found
            return found["message"]

        return until(reason, message)

    def is_wired(self) -> bool:
        return "redan-rules" in json.dumps(self.proxy.deployment()["spec"])

    def attack(self) -> int:
        return self.get(f"/shop{ATTACK}").status

    def protect(self) -> None:
        self.apply_example("WafPolicy")
        until("the pods' new template", self.is_wired)
        self.assertIn("is yet to be replaced", self.wait(reason="Pending"))
        self.assertEqual(self.attack(), 200)
        self.proxy.start()
        self.assertEqual(self.wait(), "1 of 1 proxies run this version")
        self.assertIn(until("a listener", self.attack), [400, 403])
        self.assertEqual(self.get("/shop/").status, 200)
        table = kubectl("get", "redan", "-n", "shop").splitlines()
        self.assertEqual(table[1].split()[1:5], ["True", "True", "1/1", "Enforced"])
        events = read(self.proxy.namespace, "events")["items"]
        self.assertIn("RedanWired", [event["reason"] for event in events])

    @contextlib.contextmanager
    def under_load(self) -> Iterator[None]:
        """On one connection each, clients send attacks and good requests, and none goes amiss."""
        has_ended, answers = threading.Event(), []

        def client(target: str) -> None:
            connection = http.client.HTTPConnection(network.POD, self.port, 30)
            for _ in range(100_000):
                connection.request(
                    "GET", f"/shop{target}", headers={"host": "shop.test"}
                )
                reply = connection.getresponse()
                reply.read()
                answers.append((target, reply.status // 100, reply.will_close))
                if has_ended.wait(0.005):
                    break
            connection.close()
            answers.append("done")

        def listener_changes() -> list[str]:
            stats = self.proxy.ask_admin("/stats?filter=^listener_manager.listener_")
            return sorted(stats.splitlines())

        before = listener_changes()
        clients = [threading.Thread(target=client, args=[own]) for own in [ATTACK, "/"]]
        for thread in clients:
            thread.start()
        try:
            yield
        finally:
            has_ended.set()
            for thread in clients:
                thread.join()
        self.assertEqual(set(answers), {(ATTACK, 4, False), ("/", 2, False), "done"})
        self.assertEqual(answers.count("done"), 2)
        self.assertEqual(listener_changes(), before)

    def edit_under_load(self) -> None:
        # Envoy closes the connection after a 400.
        self.edit(blockStatus=420)
        self.wait()
        with self.under_load():
            for status in [421, 422, 423]:
                self.edit(blockStatus=status, denyPatterns=[f"word{status}"])
                self.wait()
                self.assertEqual(self.attack(), status)
            self.edit(blockStatus=424, directives="\nSecRule ARGS")
            self.assertRegex(
                self.wait(reason="Invalid"), "^directives:2:.* 1 of 1 .* last good"
            )
            self.assertEqual(self.attack(), 423)
            self.apply_example("CachePolicy")
            self.wait("cachepolicy")
            self.chart.kill(self.chart.leader())
            self.chart.leader()
            target = self.warm("/shop")
            self.edit("cachepolicy", purge={"urls": [target]})
            self.wait("cachepolicy")
            self.assertFalse(self.get(target).is_hit)
            self.assertEqual(self.attack(), 423)

    def watch(self) -> None:
        (self.folder / "redan.toml").unlink()
        sent: list[str] = []

        def listed() -> list[str]:
            """A proxy drops events while it has no controller."""
            sent.append(self.get(f"/shop{ATTACK}").headers["x-request-id"])
            events = self.sh("redan events --profile 'shop/*'")
            return [own for own in sent if own in events]

        request_id = until("an event", listed)[0]
        for command in [request_id, f"--policy shop/shop '/shop{ATTACK}'"]:
            text = self.sh(f"redan explain {command}")
            self.assertIn(
                "# In spec.exclusions of the WafPolicy shop/shop\n- rule: ", text
            )

    def expect_labels(self, port: int, relabelling: str = "") -> None:
        """The dashboard's queries and the alert's ratio, in a real Prometheus."""
        job = f"""
            global: {{scrape_interval: 1s}}
            scrape_configs:
            - job_name: redan
              metrics_path: /stats/prometheus
              static_configs: [{{targets: ["127.0.0.1:{port}"]}}]
              metric_relabel_configs: [{relabelling}]"""
        (self.folder / "prometheus.yml").write_text(job)

        def labels(query: str) -> list[Object]:
            target = f"/api/v1/query?{urllib.parse.urlencode({'query': query})}"
            reply = network.get(9099, target, host="127.0.0.1")
            assert reply.status == 200, reply.text
            return [row["metric"] for row in json.loads(reply.text)["data"]["result"]]

        command = [
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=series",
        ]
        with running(
            "prometheus", [*command, "--web.listen-address=127.0.0.1:9099"], self.folder
        ):
            ratio = """sum by (profile) (redan_waf_events_total{action="block"})
                / sum by (profile) (redan_waf_requests_total)"""
            until("the ratio", lambda: {"profile": "shop_shop"} in labels(ratio))
            rules = labels(
                'sum by (rule) (redan_waf_rule_events_total{action="block"})'
            )
            self.assertTrue(any(row["rule"].startswith("xss") for row in rules), rules)
            outcomes = labels("sum by (outcome) (redan_cache_requests_total)")
            self.assertIn({"outcome": "hit"}, outcomes)
            self.assertNotEqual(labels('redan_cache_forwards_total{reason!=""}'), [])

    def start_without_the_controller(self) -> None:
        volumes = self.proxy.deployment()["spec"]["template"]["spec"]["volumes"]
        name = next(v for v in volumes if v["name"] == "redan-rules")["configMap"][
            "name"
        ]

        def stored() -> dict[str, bytes]:
            return data(self.proxy.namespace, "configmap", name, False)

        before = stored()
        self.edit(blockStatus=425, directives=None)
        until("the stored policy", lambda: stored() != before)
        self.chart.kill()
        self.proxy.start()
        # The first answer of all.
        self.assertEqual(until("a listener", self.attack), 425)
        self.warm("/shop")
        with self.under_load():
            self.edit(blockStatus=426)
            self.chart.start("controller-3")
            self.wait()
            self.assertEqual(self.attack(), 426)

    def left_over(self) -> list[str]:
        label = "app.kubernetes.io/managed-by=redan-controller"
        served = kubectl("api-resources", "-o", "name")
        kinds = ",".join(kind for kind in MADE.split(",") if kind in served)
        names = kubectl("get", kinds, "-A", "-l", label, "-o", "name").split()
        return names + ["the pods' template"] * self.is_wired()

    def delete_and_uninstall(self) -> None:
        kubectl("-n", "shop", "delete", "redan", "--all")
        becomes(200, self.attack)
        until("the pods' old template", lambda: not self.is_wired())
        self.assertIn("secret/redan-proxies", self.left_over())
        self.proxy.start()
        becomes(["secret/redan-ca"], self.left_over)
        self.apply_example("WafPolicy")
        until("the pods' new template", self.is_wired)
        self.chart.kill()
        self.chart.uninstall()
        self.assertEqual(self.left_over(), [])
        self.wait(reason="Uninstalled")
        self.proxy.start()
        becomes(200, self.attack)

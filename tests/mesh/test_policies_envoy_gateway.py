"""The controller under Envoy Gateway."""

import json

import cluster
import network
import test_envoy_gateway
from cluster import apply, kubectl, manifest, reference
from policies import CHART, Policies, create_gateway, delete_gateways
from processes import becomes, until
from project import ATTACK
from test_envoy_gateway import STRANGER, SYSTEM


def setUpModule() -> None:
    test_envoy_gateway.setUpModule()


class EnvoyGateway(Policies):
    port = 10080

    def test_from_install_to_uninstall(self) -> None:
        shop = cluster.route("shop", "/shop")
        admin = cluster.route("shop", "/admin")["spec"]["rules"][0] | {"name": "admin"}
        shop["spec"]["rules"].append(admin)
        create_gateway("eg", shop, cluster.route("shop-2", "/other"))
        self.addCleanup(delete_gateways)
        # A Gateway's own EnvoyProxy stays as it is.
        own = manifest("EnvoyProxy", "own", spec={"concurrency": 1})
        apply("infra", own)
        parameters = (
            '{"group":"gateway.envoyproxy.io","kind":"EnvoyProxy","name":"own"}'
        )
        patch = f'{{"spec":{{"infrastructure":{{"parametersRef":{parameters}}}}}}}'
        kubectl(
            "-n",
            "infra",
            "patch",
            "gateways.gateway.networking.k8s.io",
            "public",
            "--type=merge",
            "-p",
            patch,
        )
        self.proxy = self.pod(
            SYSTEM, "gateway.envoyproxy.io/owning-gateway-name=public"
        )
        becomes(200, self.attack)

        self.install()
        self.protect()
        self.assertEqual(self.get(f"/other{ATTACK}").status, 200)
        rule = [reference("HTTPRoute", "shop")[0] | {"sectionName": "admin"}]
        apply(
            "shop",
            manifest(
                "WafPolicy", "admin", spec={"targetRefs": rule, "blockStatus": 451}
            ),
        )
        becomes(451, lambda: self.get(f"/admin{ATTACK}").status)
        self.edit_listeners_and_rules(shop)
        self.edit_under_load()
        self.watch()
        rules = (CHART / "relabel.yml").read_text().split("\n- ")[1:]
        self.expect_labels(19001, ", ".join(rule.strip() for rule in rules))
        self.start_without_the_controller()

        target = self.warm("/shop")
        office = {
            "action": "Allow",
            "principal": {"clientCIDRs": [f"{network.CLIENT}/32"]},
        }
        spec = {
            "targetRefs": reference("HTTPRoute", "shop"),
            "authorization": {"defaultAction": "Deny", "rules": [office]},
        }
        apply("shop", manifest("SecurityPolicy", "office", spec=spec))
        self.addCleanup(kubectl, "-n", "shop", "delete", "securitypolicies", "--all")
        becomes(403, lambda: self.get(target, source=STRANGER).status)
        self.assertTrue(self.get(target).is_hit)
        self.delete_and_uninstall()

    def edit_listeners_and_rules(self, shop):
        """Envoy Gateway serves an edit at once, and no request finds a gap."""
        gateway = [
            "-n",
            "infra",
            "patch",
            "gateways.gateway.networking.k8s.io",
            "public",
        ]

        def add(path, value):
            patch = json.dumps([{"op": "add", "path": f"/spec/{path}", "value": value}])
            kubectl(*gateway, "--type=json", "-p", patch)

        def first_answer(port):
            def status():
                reply = network.get(port, f"/admin{ATTACK}", {"host": "shop.test"})
                assert reply.status != 404
                return reply.status

            return until("the listener", status)

        listener = {
            "protocol": "HTTP",
            "allowedRoutes": {"namespaces": {"from": "All"}},
        }
        add("listeners/-", listener | {"name": "second", "port": 7080})
        self.assertEqual(first_answer(7080), 451)
        add("allowedListeners", {"namespaces": {"from": "All"}})
        parent = {"name": "public", "namespace": "infra"}
        listeners = [listener | {"name": "third", "port": 7081}]
        spec = {"parentRef": parent, "listeners": listeners}
        apply("shop", manifest("ListenerSet", "own", spec=spec))
        self.addCleanup(kubectl, "-n", "shop", "delete", "listenersets", "--all")
        shop["spec"]["parentRefs"].append({"kind": "ListenerSet", "name": "own"})
        apply("shop", shop)
        self.assertEqual(first_answer(7081), 451)
        self.wait()

        self.chart.kill()
        with self.assertRaisesRegex(Exception, "listeners.redan.dev"):
            add("listeners/0/name", "renamed")
        add("listeners/1/hostname", "shop.test")
        shop["spec"]["rules"].insert(
            1, cluster.route("shop", "/new")["spec"]["rules"][0]
        )
        unseen = cluster.route("unseen", "/unseen")
        unseen["spec"]["parentRefs"] = [parent]
        apply("shop", shop, unseen)
        for path in ["/new", "/unseen"]:
            becomes(200, lambda path=path: self.get(path).status)
        statuses = [
            self.get(path + ATTACK).status for path in ["/new", "/admin", "/unseen"]
        ]
        self.assertEqual(statuses, [self.attack(), 451, 400])
        self.chart.start("controller-1", "controller-2")
        becomes(200, lambda: self.get(f"/unseen{ATTACK}").status)

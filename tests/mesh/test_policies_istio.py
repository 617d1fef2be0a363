"""The controller under istiod."""

import unittest

import cluster
import test_istio
from cluster import apply, kubectl, manifest, reference
from policies import Policies, condition, create_gateway, delete_gateways
from processes import becomes, until
from project import ATTACK, TEAPOT, UNWELCOME


def setUpModule() -> None:
    test_istio.setUpModule()


@unittest.skipUnless(
    cluster.ENVOY_GATEWAY_SOURCE, "its source has the Gateway API's CRDs"
)
class Gateway(Policies):
    port = 80

    def test_from_install_to_uninstall(self) -> None:
        routes = [
            cluster.route(name, f"/{name}") for name in ["shop", "other", "a", "b"]
        ]
        for route in routes[2:]:
            route["spec"]["hostnames"] = [f"{route['metadata']['name']}.test"]
            route["spec"]["rules"][0]["name"] = "api"
        create_gateway("istio", *routes)
        self.addCleanup(delete_gateways)
        self.proxy = self.pod("infra", "gateway.networking.k8s.io/gateway-name=public")
        becomes(200, self.attack)

        self.install()
        self.protect()
        self.assertEqual(self.get(f"/other{ATTACK}").status, 200)
        # Istio gives both of these routes the name `api`.
        spec = {"targetRefs": reference("HTTPRoute", "a"), "blockStatus": 451}
        apply("shop", manifest("WafPolicy", "a", spec=spec))
        becomes("Enforced", lambda: condition("wafpolicy", "Enforced", "a")["reason"])
        replies = [
            self.get(f"/{name}{ATTACK}", {"host": f"{name}.test"}) for name in "ab"
        ]
        self.assertEqual([reply.status for reply in replies], [451, 200])
        self.add_virtual_service()
        self.edit_under_load()
        self.watch()
        self.expect_labels(15090)
        self.start_without_the_controller()

        # With a new CA, the proxy can only connect again if it has read its new certificate.
        self.chart.kill()
        kubectl("-n", "redan", "delete", "secret", "redan-ca")
        self.edit(blockStatus=427)
        self.chart.start("controller-3")
        self.assertIn("is not connected", self.wait(reason="Pending"))
        until(
            "the new certificate",
            lambda: (
                self.proxy.sync()
                or condition("wafpolicy", "Enforced")["reason"] == "Enforced"
            ),
        )
        self.assertEqual(self.attack(), 427)

        target = self.warm("/shop")
        apply("infra", test_istio.added_by_envoy_filter("GATEWAY"))
        self.addCleanup(kubectl, "-n", "infra", "delete", "envoyfilter", "theirs")
        becomes(403, lambda: self.get(target, {"x-guest": "1"}).status)
        self.delete_and_uninstall()

    def add_virtual_service(self):
        """Its route has the name that Istio gives to the protected one."""
        selector = {"gateway.networking.k8s.io/gateway-name": "public"}
        port = {"number": 80, "name": "http", "protocol": "HTTP"}
        spec = {
            "selector": selector,
            "servers": [{"port": port, "hosts": ["old.test"]}],
        }
        gateway = manifest("Gateway", "old", spec=spec) | {
            "apiVersion": "networking.istio.io/v1"
        }
        target = {"host": "app.shop.svc.cluster.local"}
        route = {"name": "shop.shop.0", "route": [{"destination": target}]}
        spec = {"hosts": ["old.test"], "gateways": ["old"], "http": [route]}
        service = gateway | {"kind": "VirtualService", "spec": spec}
        apply("infra", gateway, service)
        becomes(200, lambda: self.get(f"/old{ATTACK}", {"host": "old.test"}).status)
        kinds = "virtualservices,gateways.networking.istio.io"
        kubectl("-n", "infra", "delete", kinds, "old")


class Workload(Policies):
    port = test_istio.SIDECAR_PORT
    targets = ({"group": "apps", "kind": "Deployment", "name": "shop"},)

    def test_from_install_to_uninstall(self) -> None:
        test_istio.create_workload()
        self.addCleanup(kubectl, "-n", "shop", "delete", "deployments", "--all")
        self.proxy = self.pod("shop", "app=shop")
        becomes(200, self.attack)

        self.install()
        self.protect()
        rule = {
            "name": "unwelcome",
            "action": "block",
            "status": TEAPOT,
            "when": {"client": UNWELCOME},
        }
        self.edit(customRules=[rule])
        self.wait()
        forged = {"x-forwarded-for": "192.0.2.9"}
        self.assertEqual(self.get("/shop/", forged, UNWELCOME).status, TEAPOT)
        ports = [{"name": "https", "port": 8443}, {"name": "metrics", "port": 9100}]
        spec = {"selector": {"app": "shop"}, "ports": ports}
        apply("shop", manifest("Service", "more", spec=spec))
        message = self.wait(reason="PartiallyEnforced")
        self.assertIn("does not read port 8443 of Service shop/more as HTTP", message)
        kubectl("-n", "shop", "delete", "service", "more")
        self.edit_under_load()
        self.start_without_the_controller()
        self.delete_and_uninstall()

"""The exports under Envoy Gateway's controller."""

import base64
import json
import ssl
import tempfile
import unittest
import urllib.parse
from pathlib import Path

import cluster
import network
from cluster import Object, apply, kubectl, manifest, read, reference
from kubelet import Pod, secret
from processes import Failed, becomes, in_container, run, running, until
from project import ATTACK, EXPORTED, LIVE, SERVED, Login, Project

SYSTEM = "envoy-gateway-system"
GUIDE = "mesh/envoy-gateway.md"
STRANGER = "192.0.2.101"

CLASS_SETTINGS = {
    "concurrency": 1,
    "logging": {"level": {"default": "error"}},
    "extraArgs": ["--base-id", "7"],
    "bootstrap": {"type": "Merge", "value": "stats_flush_interval: 7s"},
    "telemetry": {"metrics": {"prometheus": {"disable": True}}},
    "provider": {
        "type": "Kubernetes",
        "kubernetes": {
            "envoyService": {"type": "ClusterIP"},
            "envoyDeployment": {
                "replicas": 3,
                "container": {"env": [{"name": "OF_THE_CLASS", "value": "1"}]},
            },
        },
    },
}


def setUpModule() -> None:
    if not cluster.ENVOY_GATEWAY_SOURCE:
        raise unittest.SkipTest("Go could not fetch Envoy Gateway")
    kubeconfig = cluster.start()
    cluster.create_namespace(SYSTEM)
    program = cluster.CONTROLLERS / "envoy-gateway"
    run(program, "certgen", "--disable-topology-injector")
    folder = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
    for name, text in secret(SYSTEM, "envoy-gateway").items():
        (folder / name).write_text(text)
    controller = "gateway.envoyproxy.io/gatewayclass-controller"
    provider = {
        "leaderElection": {"disable": True},
        "topologyInjector": {"disable": True},
    }
    settings = {
        "apiVersion": "gateway.envoyproxy.io/v1alpha1",
        "kind": "EnvoyGateway",
        "gateway": {"controllerName": controller},
        "provider": {"type": "Kubernetes", "kubernetes": provider},
        "admin": {"address": {"host": "127.0.0.1", "port": 19010}},
        "telemetry": {"metrics": {"prometheus": {"disable": True}}},
        "extensionApis": {"enableEnvoyPatchPolicy": True, "enableLua": True},
    }
    (folder / "settings.yaml").write_text(json.dumps(settings))
    mounts = {"/certs": folder, "/kubeconfig": kubeconfig, "/envoy-gateway": program}
    command = ["/envoy-gateway", "server", "--config-path", "/certs/settings.yaml"]
    boxed = in_container(command, mounts, {"KUBECONFIG": "/kubeconfig"})
    unittest.enterModuleContext(running("envoy-gateway", boxed))
    own = {"group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "name": "class"}
    spec = {"controllerName": controller, "parametersRef": {**own, "namespace": SYSTEM}}
    apply(
        SYSTEM,
        manifest("EnvoyProxy", "class", spec=CLASS_SETTINGS),
        manifest("GatewayClass", "eg", spec=spec),
    )


def for_route(kind: str, name: str, **spec: object) -> list[Object]:
    """The route `/NAME` with a policy of its own."""
    policy = manifest(
        kind, name, spec={"targetRefs": reference("HTTPRoute", name), **spec}
    )
    return [cluster.route(name, f"/{name}", "eg"), policy]


def jwt(**extract_from: object) -> Object:
    provider = {
        "name": "test",
        "issuer": network.ISSUER,
        "localJWKS": {"type": "Inline", "inline": network.JWKS},
        "claimToHeaders": [{"claim": "sub", "header": "x-sub"}],
    }
    return {
        "providers": [
            provider | ({"extractFrom": extract_from} if extract_from else {})
        ]
    }


def bearer(user: str) -> dict[str, str]:
    return {"authorization": f"Bearer {network.token(user)}"}


def condition(kind: str, name: str, which: str) -> str | None:
    ancestors = read("default", kind, name).get("status", {}).get("ancestors", [])
    conditions = [entry for ancestor in ancestors for entry in ancestor["conditions"]]
    return next(
        (entry["status"] for entry in conditions if entry["type"] == which), None
    )


class EnvoyGateway(Project):
    port = 10080

    def setUp(self) -> None:
        super().setUp()
        cluster.create_namespace("default")
        kinds = "gateways.gateway.networking.k8s.io,httproutes,envoyproxies,securitypolicies"
        kinds += ",envoyextensionpolicies,envoypatchpolicies,backendtrafficpolicies"
        self.addCleanup(kubectl, "-n", SYSTEM, "delete", "deployments", "--all")
        self.addCleanup(kubectl, "delete", kinds, "--all")

    def gateway(self, name: str = "eg", *listeners: Object) -> Pod:
        gateway = cluster.gateway(name, "eg", http=80)
        gateway["spec"]["listeners"] += listeners
        apply("default", gateway, cluster.route(name, "/", name))
        pod = self.pod(SYSTEM, f"gateway.envoyproxy.io/owning-gateway-name={name}")
        becomes(200, lambda: self.get("/").status)
        return pod

    def roll(self, pod: Pod, text: str) -> None:
        """Replaces the pod once its template has this text."""
        until(text, lambda: text in json.dumps(pod.deployment()["spec"]))
        pod.start()

    def expect_class_settings(self, pod: Pod) -> None:
        spec = pod.deployment()["spec"]
        self.assertEqual(spec["replicas"], 3)
        proxy = spec["template"]["spec"]["containers"][0]
        for text in ["--log-level error", "--base-id 7", "7s"]:
            self.assertIn(text, " ".join(proxy["args"]))
        self.assertIn("OF_THE_CLASS", [entry["name"] for entry in proxy["env"]])
        services = read(SYSTEM, "services", "-l", pod.selector)["items"]
        self.assertEqual(
            [service["spec"]["type"] for service in services], ["ClusterIP"]
        )

    def add_gates(self) -> None:
        def only(principal: Object) -> Object:
            return {
                "defaultAction": "Deny",
                "rules": [{"action": "Allow", "principal": principal}],
            }

        office = only({"clientCIDRs": [f"{network.CLIENT}/32"]})
        ann = only(
            {
                "jwt": {
                    "provider": "test",
                    "claims": [{"name": "sub", "values": ["ann"]}],
                }
            }
        )
        clients = [{"sourceCIDR": {"type": "Distinct", "value": network.HOSTS}}]
        limit = {"clientSelectors": clients, "limit": {"requests": 3, "unit": "Hour"}}
        apply(
            "default",
            *for_route("SecurityPolicy", "office", authorization=office),
            *for_route("SecurityPolicy", "claims", jwt=jwt(), authorization=ann),
            *for_route(
                "BackendTrafficPolicy", "limit", rateLimit={"local": {"rules": [limit]}}
            ),
        )
        becomes(403, lambda: self.get("/office/a", source=STRANGER).status)
        becomes(401, lambda: self.get("/claims/a").status)
        becomes(429, lambda: self.get("/limit/a", source=STRANGER).status)

    def expect_authorization(self) -> None:
        for _ in range(2):
            self.assertEqual(self.get("/office/public/a").status, 200)
            self.assertEqual(self.get("/claims/public/a", bearer("ann")).status, 200)
        self.assertEqual(self.get("/office/public/a", source=STRANGER).status, 403)
        self.assertEqual(self.get("/claims/public/a", bearer("bob")).status, 403)

    def expect_limit(self, client: str) -> None:
        statuses = [self.get("/limit/public/a", source=client).status for _ in range(8)]
        self.assertEqual(statuses, [200] * 3 + [429] * 5)

    def test_no_step_of_the_guide_lets_a_hit_skip_a_gate_or_loses_a_setting(
        self,
    ) -> None:
        pod = self.gateway()
        self.add_gates()
        script = self.guide(GUIDE, 0).splitlines()
        attach = next(line for line in script if "--attach" in line)
        self.sh("\n".join(line for line in script if line != attach))
        self.wait_for_waf(EXPORTED)
        self.assertEqual(
            self.get("/public/a").cache_status, "redan; fwd=bypass; detail=filter-order"
        )
        self.expect_authorization()
        self.expect_limit("192.0.2.111")

        self.sh(attach)
        self.roll(pod, "REDAN_CACHE_AFTER_GATES")
        self.wait_for_waf(EXPORTED)
        self.expect_class_settings(pod)
        self.warm("/office")
        self.expect_authorization()
        self.expect_limit("192.0.2.112")

        # The order goes at once, and the mark only with the pod.
        kubectl(
            "patch",
            "gateway",
            "eg",
            "--type=merge",
            "-p",
            '{"spec":{"infrastructure":null}}',
        )
        until("the default order", lambda: "ratelimit" in pod.filters(self.port)[-2])
        self.expect_authorization()

    def test_a_route_with_a_policy_of_its_own_keeps_the_waf(self) -> None:
        self.gateway()
        script = "function envoy_on_response(h) h:headers():add('x-team', 'a') end"
        lua = [{"type": "Inline", "inline": script}]
        apply("default", *for_route("EnvoyExtensionPolicy", "team", lua=lua))
        self.export("envoy-gateway")
        self.wait_for_waf(EXPORTED)
        self.assertEqual(self.get("/team/a").headers["x-team"], "a")
        self.assertEqual(self.get(f"/team{ATTACK}").status, EXPORTED)
        becomes(
            "True", lambda: condition("envoypatchpolicy", "redan-http", "Programmed")
        )

    def test_two_gateways_of_a_namespace_are_both_protected(self) -> None:
        first = self.gateway("a")
        first.stop()
        second = self.gateway("b")
        for name in "ab":
            self.export(f"envoy-gateway --gateway {name}")
        attach = "redan export envoy-gateway --gateway {} --attach "
        attach += "| kubectl apply --server-side --field-manager redan -f -"
        self.sh(attach.format("b"))
        self.roll(second, "REDAN_CACHE_AFTER_GATES")
        self.wait_for_waf(EXPORTED)
        self.warm()
        second.stop()
        first.start()
        self.wait_for_waf(EXPORTED)

        theirs = {
            "group": "gateway.envoyproxy.io",
            "kind": "EnvoyProxy",
            "name": "theirs",
        }
        named = cluster.gateway("a", "eg", http=80)
        named["spec"]["infrastructure"] = {"parametersRef": theirs}
        apply("default", named)
        self.assertRaisesRegex(Failed, "conflict", self.sh, attach.format("a"))

    def test_live_rules_replace_the_exported_ones_and_give_way_to_them_again(
        self,
    ) -> None:
        self.sh("""redan certs --dir site --server shop.test
            kubectl create secret tls site --cert site/server.crt --key site/server.key""")
        tls = ssl.create_default_context(cafile=self.folder / "site/ca.crt")
        https = {
            "port": 8443,
            "protocol": "HTTPS",
            "tls": {"certificateRefs": [{"name": "site"}]},
        }
        pod = self.gateway(
            "eg",
            {"name": "https", "hostname": "blog.test", **https},
            {"name": "second-on-that-port", "hostname": "shop.test", **https},
            {"name": "left-out", "port": 8088, "protocol": "HTTP"},
        )
        self.add_gates()
        self.prepare_live("edge.example.org")
        self.serve()
        self.export("envoy-gateway")
        self.wait_for_filters(pod, "redan-waf", "redan-cache")

        # Without the EnvoyProxy, the exported rules hold, and the status says so.
        self.sh(self.guide(GUIDE, 1).split("kubectl wait")[0])
        self.wait_for_filters(pod, "redan-waf")
        becomes(
            "False",
            lambda: condition("envoypatchpolicy", "redan-http.live", "Programmed"),
        )
        pod.start()
        self.wait_for_waf(EXPORTED)

        self.sh(
            next(
                line for line in self.guide(GUIDE, 0).splitlines() if "--attach" in line
            )
        )
        self.sh(self.guide(GUIDE, 1).split("\n", 2)[2])
        until("the old pod's refusal", lambda: "ca.crt" in json.dumps(pod.listeners()))
        self.assertEqual(self.get(ATTACK).status, EXPORTED)
        self.roll(pod, "redan-client")
        self.wait_for_waf(SERVED)
        chain = self.wait_for_filters(pod, "redan.waf", "redan.cache")
        self.assertEqual([chain[4], chain[-2]], ["redan.waf", "redan.cache"])
        self.assertEqual(network.get(8443, ATTACK, tls=tls).status, SERVED)
        self.assertEqual(network.get(8088, ATTACK).status, EXPORTED)
        self.expect_class_settings(pod)
        self.expect_purge()
        self.expect_authorization()
        self.expect_limit("192.0.2.113")
        self.expect_ban("192.0.2.70")
        self.expect_reports("192.0.2.71")

        self.export("envoy-gateway")
        self.wait_for_filters(pod, "redan-waf", "redan-cache")
        self.wait_for_waf(EXPORTED)
        becomes(EXPORTED, lambda: network.get(8443, ATTACK, tls=tls).status)
        self.warm("/office")
        self.expect_authorization()

    def test_modules_on_the_proxys_disk_protect_it_without_the_envoy_proxy(
        self,
    ) -> None:
        pod = self.gateway()
        self.sh("redan export modules modules")
        pod.extra_mounts["/opt/redan"] = self.folder / "modules"
        pod.start()
        self.sh(
            f"redan export envoy-gateway {LIVE} --module-dir /opt/redan | kubectl apply -f -"
        )
        self.wait_for_waf(EXPORTED)

    def test_the_native_export_blocks_and_caches(self) -> None:
        pod = self.gateway()
        self.sh("""printf '[server]\\nfilter_runtime = "native"\\n' >> redan.toml
            redan export modules modules""")
        pod.extra_mounts["/opt/redan"] = self.folder / "modules"
        pod.start()
        self.sh(
            "redan export envoy-gateway --gateway eg --module-dir /opt/redan | kubectl apply -f -"
        )
        self.wait_for_waf(EXPORTED)
        self.warm()

    def test_no_way_to_authenticate_gives_one_user_anothers_response(self) -> None:
        pod = self.gateway()
        keys = manifest(
            "Secret", "keys", stringData={"ann": "key-ann", "bob": "key-bob"}
        )
        # Both have the password `secret`.
        hashed = "{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="
        users = manifest(
            "Secret", "users", stringData={".htpasswd": f"ann:{hashed}\nbob:{hashed}"}
        )
        client = manifest("Secret", "client", stringData={"client-secret": "secret"})
        app = [{"name": "app", "port": network.ORIGIN_PORT}]

        def api_key(**source: list[str]) -> Object:
            forwarding = {"sanitize": True, "forwardClientIDHeader": "caller"}
            keys = {"credentialRefs": [{"name": "keys"}], "extractFrom": [source]}
            return {"apiKeyAuth": keys | forwarding}

        def basic(user: str) -> str:
            return "Basic " + base64.b64encode(f"{user}:secret".encode()).decode()

        service = {"backendRefs": app, "path": "/check", "headersToBackend": ["caller"]}
        provider = {
            "issuer": network.ISSUER,
            "authorizationEndpoint": f"{network.ISSUER}/authorize",
            "tokenEndpoint": f"http://issuer.test:{network.ORIGIN_PORT}/token",
        }
        oidc = {
            "provider": provider,
            "clientID": "shop",
            "clientSecret": {"name": "client"},
            "redirectURL": "http://shop.test/oidc/callback",
        }
        token = network.token
        ways: dict[str, tuple[Object, Login]] = {
            "bearer": ({"jwt": jwt()}, lambda u: ("", bearer(u))),
            "jwt-header": (
                {"jwt": jwt(headers=[{"name": "x-t"}])},
                lambda u: ("", {"x-t": token(u)}),
            ),
            "jwt-query": ({"jwt": jwt(params=["t"])}, lambda u: (f"?t={token(u)}", {})),
            "jwt-cookie": (
                {"jwt": jwt(cookies=["t"])},
                lambda u: ("", {"cookie": f"t={token(u)}"}),
            ),
            "key-header": (
                api_key(headers=["x-k"]),
                lambda u: ("", {"x-k": f"key-{u}"}),
            ),
            "key-query": (api_key(params=["k"]), lambda u: (f"?k=key-{u}", {})),
            "key-cookie": (
                api_key(cookies=["k"]),
                lambda u: ("", {"cookie": f"k=key-{u}"}),
            ),
            "basic": (
                {"basicAuth": {"users": {"name": "users"}}},
                lambda u: ("", {"authorization": basic(u)}),
            ),
            "service": (
                {"extAuth": {"http": service, "headersToExtAuth": ["cookie"]}},
                lambda u: ("", {"cookie": f"sid={u}"}),
            ),
            "oidc": ({"oidc": oidc}, self.log_in),
        }
        policies = [
            for_route("SecurityPolicy", name, **spec)
            for name, (spec, _) in ways.items()
        ]
        apply(
            "default",
            keys,
            users,
            client,
            *(part for pair in policies for part in pair),
        )
        self.sh(self.guide(GUIDE, 0))
        self.roll(pod, "REDAN_CACHE_AFTER_GATES")
        self.wait_for_waf(EXPORTED)
        for name, (_, login) in ways.items():
            self.assertIn(self.get(f"/{name}/me").status, [302, 401, 403], name)
            self.expect_own_responses(f"/{name}", login)
        until("a hit for strangers", lambda: self.get("/me").is_hit)

    def log_in(self, user: str) -> tuple[str, dict[str, str]]:
        def cookies(reply: network.Reply) -> dict[str, str]:
            self.assertEqual(reply.status, 302, reply.text)
            pairs = [
                line.split(";")[0] for line in reply.headers.get_all("set-cookie", [])
            ]
            return {"cookie": "; ".join(pairs)}

        start = self.get("/oidc/me")
        state = urllib.parse.parse_qs(start.headers["location"].split("?")[1])["state"][
            0
        ]
        query = urllib.parse.urlencode({"code": user, "state": state})
        return "", cookies(self.get(f"/oidc/callback?{query}", cookies(start)))

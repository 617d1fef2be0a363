"""The exports under istiod, its injector and its agent."""

import json
import ssl
import unittest
from pathlib import Path

import cluster
import network
from cluster import Object, apply, kubectl, manifest
from kubelet import Pod, http_filters, secret
from processes import becomes, in_container, run, running, until
from project import ATTACK, EXPORTED, LIVE, SERVED, TEAPOT, UNWELCOME, Login, Project

SYSTEM = "istio-system"
SIDECAR_PORT = 9080
GUIDE = "mesh/istio.md"
PLUGINS = "extensions.istio.io/trafficextension"
TRANSLATED = "~istio-translated-wasmplugin"


def install(release: str, chart: str, values: Object) -> None:
    folder = Path(cluster.ISTIO_SOURCE, "manifests/charts", chart)
    helm = ["helm", "template", release, folder, "-n", SYSTEM, "--values", "-"]
    objects = run(*helm, stdin=json.dumps(values))
    kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", stdin=objects)


def setUpModule() -> None:
    if not cluster.ISTIO_SOURCE:
        raise unittest.SkipTest("Go could not fetch Istio")
    kubeconfig = cluster.start()
    cluster.create_namespace(SYSTEM)
    install("base", "base", {})
    cluster.wait_for_crds()
    service = {
        "service": f"app.{SYSTEM}.svc.cluster.local",
        "port": network.ORIGIN_PORT,
        "pathPrefix": "/check",
        "includeRequestHeadersInCheck": ["cookie"],
        "headersToUpstreamOnAllow": ["caller"],
    }
    mesh = {"extensionProviders": [{"name": "check", "envoyExtAuthzHttp": service}]}
    values = {"telemetry": {"enabled": False}, "meshConfig": mesh}
    install("istiod", "istio-control/istio-discovery", values)
    env = {
        "KUBECONFIG": "/kubeconfig",
        "POD_NAMESPACE": SYSTEM,
        "REVISION": "default",
        "CLOUD_PLATFORM": "none",
        "PILOT_ENABLE_AMBIENT": "true",
        # Only Istio's own build of Envoy has these filters.
        "PILOT_ENABLE_METADATA_EXCHANGE": "false",
        "PILOT_ENABLE_ALPN_FILTER": "false",
    }
    mounts = {
        "/kubeconfig": kubeconfig,
        "/istiod": cluster.CONTROLLERS / "pilot-discovery",
    }
    # Every cluster IP is on the loopback interface, so the webhooks' Service leads here.
    command = ["/istiod", "discovery", "--httpsAddr=:443", "--kubeconfig=/kubeconfig"]
    unittest.enterModuleContext(running("istiod", in_container(command, mounts, env)))
    bundle = "jsonpath={.webhooks[0].clientConfig.caBundle}"
    webhook = ["mutatingwebhookconfiguration", "istio-sidecar-injector"]
    until("the injector", lambda: kubectl("get", *webhook, "-o", bundle))
    until("istiod", lambda: network.get(8080, "/ready").status == 200)


def added_by_envoy_filter(context: str, **spec: object) -> Object:
    """A check before the router, as people add rate limits and external authorization."""
    guest = {"header": {"name": "x-guest", "present_match": True}}
    policy = {"permissions": [{"any": True}], "principals": [guest]}
    config = {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC",
        "rules": {"action": "DENY", "policies": {"guests": policy}},
    }
    manager = {
        "name": "envoy.filters.network.http_connection_manager",
        "subFilter": {"name": "envoy.filters.http.router"},
    }
    patch = {
        "applyTo": "HTTP_FILTER",
        "match": {"context": context, "listener": {"filterChain": {"filter": manager}}},
        "patch": {
            "operation": "INSERT_BEFORE",
            "value": {"name": "theirs", "typed_config": config},
        },
    }
    return manifest(
        "EnvoyFilter",
        "theirs",
        spec={"priority": 5000, "configPatches": [patch], **spec},
    )


class IngressGateway(Project):
    port = 80

    def setUp(self) -> None:
        super().setUp()
        install("istio-ingressgateway", "gateway", {})
        server = {
            "port": {"number": 80, "name": "http", "protocol": "HTTP"},
            "hosts": ["*"],
        }
        spec = {"selector": {"istio": "ingressgateway"}, "servers": [server]}
        gateway = manifest("Gateway", "public", spec=spec) | {
            "apiVersion": "networking.istio.io/v1"
        }
        routes = [{"route": [{"destination": {"host": "app"}}]}]
        spec = {"hosts": ["*"], "gateways": ["public"], "http": routes}
        apply(SYSTEM, gateway, manifest("VirtualService", "app", spec=spec))
        kinds = "envoyfilters,wasmplugins,trafficextensions"
        kinds += ",requestauthentications,authorizationpolicies"
        self.addCleanup(kubectl, "-n", SYSTEM, "delete", kinds, "--all")
        self.proxy = self.pod(SYSTEM, "istio=ingressgateway")
        becomes(200, lambda: self.get("/").status)

    def test_each_kind_replaces_the_last_and_no_hit_skips_an_envoy_filter(self) -> None:
        apply(SYSTEM, added_by_envoy_filter("GATEWAY"))
        login = json.dumps(
            {"auths": {cluster.REGISTRY: {"username": "a", "password": "b"}}}
        )
        kind, text = "kubernetes.io/dockerconfigjson", {".dockerconfigjson": login}
        apply(SYSTEM, manifest("Secret", "pull", type=kind, stringData=text))
        self.sh(
            f"redan export istio --registry {cluster.REGISTRY}/nobody | kubectl apply -f -"
        )
        becomes(403, lambda: self.get("/").status)

        plugin = f"{PLUGINS}/{SYSTEM}.redan-{{}}"
        for flags, name in [
            ("--kind wasm-plugin", plugin + TRANSLATED),
            ("", "redan-{}"),
            ("--kind traffic-extension", plugin),
            ("--pull-secret pull", plugin + TRANSLATED),
        ]:
            with self.subTest(flags):
                self.export(f"istio {flags}")
                chain = self.wait_for_filters(
                    self.proxy, name.format("waf"), name.format("cache")
                )
                self.wait_for_waf(EXPORTED)
                self.assertEqual(
                    self.get(self.warm(), {"x-guest": "1"}).status, 403, chain
                )

        self.prepare_live("edge.example.org")
        self.serve()
        self.sh(f"""cd certs; kubectl -n {SYSTEM} create secret generic redan-client \
            --from-file=tls.crt=edge.example.org.crt --from-file=tls.key=edge.example.org.key \
            --from-file=ca.crt""")
        self.export(f"istio {LIVE}")
        self.wait_for_filters(self.proxy, "redan-waf")
        patch = self.sh(
            f"redan export istio {LIVE} --registry {cluster.REGISTRY}/team --patch"
        )
        kubectl(
            "-n",
            SYSTEM,
            "patch",
            "deployment",
            "istio-ingressgateway",
            "--patch",
            patch,
        )
        self.addCleanup(
            kubectl, "-n", SYSTEM, "delete", "deployment", "istio-ingressgateway"
        )
        self.proxy.start()
        self.wait_for_waf(SERVED)
        self.wait_for_filters(self.proxy, "redan.waf", "redan.cache")
        self.expect_purge()
        self.assertEqual(self.get(self.warm(), {"x-guest": "1"}).status, 403)

        (self.folder / "redan.toml").write_text(
            f"[waf_profile.default]\nblock_status = {EXPORTED}"
        )
        self.export("istio")
        self.wait_for_filters(self.proxy, "redan-waf")
        self.wait_for_waf(EXPORTED)

    def test_no_way_to_authenticate_gives_one_user_anothers_response(self) -> None:
        bearer = {"name": "Authorization", "prefix": "Bearer "}
        rule = {
            "issuer": network.ISSUER,
            "jwks": network.JWKS,
            "fromHeaders": [bearer, {"name": "x-t"}],
            "fromParams": ["t"],
            "fromCookies": ["t"],
            "outputClaimToHeaders": [{"claim": "sub", "header": "x-sub"}],
        }
        selector = {"selector": {"matchLabels": {"istio": "ingressgateway"}}}
        paths = [{"to": [{"operation": {"paths": ["/custom/*"]}}]}]
        custom = {"action": "CUSTOM", "provider": {"name": "check"}, "rules": paths}
        apply(
            SYSTEM,
            manifest(
                "RequestAuthentication", "jwt", spec={"jwtRules": [rule], **selector}
            ),
            manifest("AuthorizationPolicy", "custom", spec=custom | selector),
        )
        self.sh(self.guide(GUIDE, 0))
        self.wait_for_waf(EXPORTED)
        becomes(403, lambda: self.get("/custom/me").status)
        token = network.token
        ways: dict[str, Login] = {
            "bearer": lambda u: ("", {"authorization": f"Bearer {token(u)}"}),
            "header": lambda u: ("", {"x-t": token(u)}),
            "query": lambda u: (f"?t={token(u)}", {}),
            "cookie": lambda u: ("", {"cookie": f"t={token(u)}"}),
            "custom": lambda u: ("", {"cookie": f"sid={u}"}),
        }
        for name, login in ways.items():
            self.expect_own_responses(f"/{name}", login)
        until("a hit for strangers", lambda: self.get("/me").is_hit)


@unittest.skipUnless(
    cluster.ENVOY_GATEWAY_SOURCE, "its source has the Gateway API's CRDs"
)
class GatewayApi(Project):
    port = 80

    def test_two_gateways_of_a_namespace_are_both_protected(self) -> None:
        cluster.create_namespace("edge")
        gateways = [cluster.gateway(name, "istio", http=80) for name in "ab"]
        apply("edge", *gateways, cluster.route("app", "/", "a", "b"))
        self.prepare_live("edge.example.org")
        self.serve()
        self.sh("""cd certs; kubectl -n edge create secret generic redan-client \
            --from-file=tls.crt=edge.example.org.crt --from-file=tls.key=edge.example.org.key \
            --from-file=ca.crt""")
        self.export("istio -n edge --gateway a")
        self.export(f"istio -n edge --gateway b {LIVE}")
        for name in "ab":
            pod = self.pod("edge", f"gateway.networking.k8s.io/gateway-name={name}")
            self.wait_for_waf(EXPORTED)
            pod.stop()

        parameters = {"group": "", "kind": "ConfigMap", "name": "redan-gw-b-gateway"}
        gateways[1]["spec"]["infrastructure"] = {"parametersRef": parameters}
        apply("edge", gateways[1])
        until("the patch", lambda: "redan-client" in json.dumps(pod.deployment()))
        pod.start()
        self.wait_for_waf(SERVED)
        self.expect_purge()

    def test_a_waypoints_cache_follows_an_envoy_filter_and_leaves_with_its_route(
        self,
    ) -> None:
        cluster.create_namespace("ambient", {"istio.io/use-waypoint": "waypoint"})
        waypoint = cluster.gateway("waypoint", "istio-waypoint", mesh=15008)
        waypoint["spec"]["listeners"][0]["protocol"] = "HBONE"
        targets = cluster.reference("Gateway", "waypoint")
        apply(
            "ambient",
            waypoint,
            added_by_envoy_filter("SIDECAR_INBOUND", targetRefs=targets),
        )
        self.export("istio -n ambient --proxy waypoint")
        pod = self.pod("ambient", "gateway.networking.k8s.io/gateway-name=waypoint")

        def chain() -> list[str]:
            """A plain Envoy refuses this listener, and shows it among its errors."""
            for entry in pod.listeners():
                if entry["name"] == "main_internal" and "error_state" in entry:
                    names = http_filters(entry["error_state"]["failed_configuration"])
                    return [
                        name for name in names if "redan" in name or name == "theirs"
                    ]
            return []

        name = f"{PLUGINS}/ambient.redan-gw-waypoint-{{}}{TRANSLATED}"
        becomes([name.format("waf"), "theirs", name.format("cache")], chain)
        (self.folder / "redan.toml").write_text("[waf_profile.default]")
        self.export("istio -n ambient --proxy waypoint")
        becomes([name.format("waf"), "theirs"], chain)


def create_workload() -> None:
    """The Deployment `shop/shop`, with a sidecar."""
    cluster.create_namespace("shop", {"istio-injection": "enabled"})
    labels = {"app": "shop"}
    template = {
        "metadata": {"labels": labels},
        "spec": {
            "serviceAccountName": "default",
            "containers": [{"name": "app", "image": "app.test/app"}],
        },
    }
    spec = {"selector": {"matchLabels": labels}, "template": template}
    deployment = manifest("Deployment", "shop", spec=spec)
    deployment["metadata"]["labels"] = labels
    # In place of iptables, the sidecar binds the application's port itself.
    ingress = {
        "port": {"number": SIDECAR_PORT, "protocol": "HTTP", "name": "http"},
        "bind": network.POD,
        "captureMode": "NONE",
        "defaultEndpoint": f"127.0.0.1:{network.ORIGIN_PORT}",
    }
    sidecar = {"ingress": [ingress], "egress": [{"hosts": ["~/*"]}]}
    apply("shop", deployment, manifest("Sidecar", "default", spec=sidecar))


class Sidecar(Project):
    port = SIDECAR_PORT

    def setUp(self) -> None:
        super().setUp()
        create_workload()
        kinds = "envoyfilters,deployments"
        self.addCleanup(kubectl, "-n", "shop", "delete", kinds, "--all")
        self.proxy: Pod = self.pod("shop", "app=shop")
        becomes(200, lambda: self.get("/").status)

    def identity(self, account: str) -> ssl.SSLContext:
        """A client with a certificate from istiod's authority."""
        for name, text in secret(SYSTEM, "istio-ca-secret").items():
            (self.folder / name).write_text(text)
        self.sh(f"""openssl req -x509 -newkey rsa:2048 -nodes -keyout peer.key -out peer.crt \
            -CA ca-cert.pem -CAkey ca-key.pem -subj /O=test -addext basicConstraints=CA:FALSE \
            -addext subjectAltName=URI:spiffe://cluster.local/ns/shop/sa/{account}""")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.load_verify_locations(self.folder / "ca-cert.pem")
        context.load_cert_chain(self.folder / "peer.crt", self.folder / "peer.key")
        context.set_alpn_protocols(["istio-http/1.1", "http/1.1"])
        return context

    def test_only_a_proxy_names_the_client_and_no_workload_gets_anothers_response(
        self,
    ) -> None:
        balancer = "192.0.2.30"
        proxies = f"{balancer},spiffe://cluster.local/ns/shop/sa/nginx"
        self.export(f"istio --proxy sidecar -n shop --trusted-proxies {proxies}")
        self.wait_for_waf(EXPORTED)
        for peer, account, named, status in [
            (UNWELCOME, None, "192.0.2.9", TEAPOT),
            (UNWELCOME, "cart", "192.0.2.9", TEAPOT),
            (network.CLIENT, None, UNWELCOME, 200),
            (balancer, None, UNWELCOME, TEAPOT),
            (network.CLIENT, "nginx", UNWELCOME, TEAPOT),
            (network.CLIENT, "istio-ingressgateway", UNWELCOME, TEAPOT),
            (network.CLIENT, "edge-istio", UNWELCOME, TEAPOT),
        ]:
            tls = self.identity(account) if account else None
            reply = network.get(self.port, "/", {"x-forwarded-for": named}, peer, tls)
            self.assertEqual(reply.status, status, (peer, account))

        for account in ["ann", "ann", "bob"]:
            reply = network.get(self.port, "/me", tls=self.identity(account))
            self.assertIn(f"/sa/{account}", reply.text)

    def test_live_rules_replace_the_namespaces_and_no_header_escapes_a_ban(
        self,
    ) -> None:
        self.export("istio --proxy sidecar -n shop")
        self.wait_for_filters(self.proxy, "redan-sidecars-waf", "redan-sidecars-cache")
        self.prepare_live("shop.example.org")
        self.serve()
        *steps, patch = self.guide(GUIDE, 1).splitlines()
        self.sh("\n".join(steps))

        # A pod without the patch enforces the exported rules, also after a restart.
        self.proxy.start()
        self.wait_for_waf(EXPORTED)

        self.sh(
            "\n".join([*(line for line in steps if line.startswith("live=")), patch])
        )
        self.proxy.start()
        self.wait_for_waf(SERVED)
        self.wait_for_filters(self.proxy, "redan.waf", "redan.cache")
        self.expect_purge()
        self.expect_ban("192.0.2.70")
        self.assertEqual(self.get("/", {"x-forwarded-for": "192.0.2.70"}).status, 403)
        self.assertEqual(
            self.get("/", {"x-forwarded-for": "192.0.2.9"}, UNWELCOME).status, TEAPOT
        )
        self.assertEqual(self.get(ATTACK).status, SERVED)
        self.expect_reports("192.0.2.71")

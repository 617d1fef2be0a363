"""A real API server and a registry, which all tests share."""

import atexit
import base64
import contextlib
import functools
import json
import os
import secrets
import tempfile
from pathlib import Path
from typing import Any

import network
from processes import run, running, until

Object = dict[str, Any]

REGISTRY = "localhost:5000"
CONTROLLERS = Path(os.environ["REDAN_CONTROLLERS"])
ISTIO_SOURCE = os.environ["REDAN_ISTIO_SOURCE"]
CONTROLLER = Path(os.environ["REDAN_BINARY"]).with_name("redan-controller")
CRS = os.environ.get("REDAN_CRS_DIR")
ENVOY_GATEWAY_SOURCE = os.environ["REDAN_ENVOY_GATEWAY_SOURCE"]

GROUPS = {
    "apps/v1": ["Deployment"],
    "discovery.k8s.io/v1": ["EndpointSlice"],
    "gateway.networking.k8s.io/v1": [
        "GatewayClass",
        "Gateway",
        "HTTPRoute",
        "ListenerSet",
    ],
    "gateway.envoyproxy.io/v1alpha1": [
        "BackendTrafficPolicy",
        "EnvoyExtensionPolicy",
        "EnvoyProxy",
        "SecurityPolicy",
    ],
    "networking.istio.io/v1alpha3": ["EnvoyFilter", "Sidecar", "VirtualService"],
    "redan.dev/v1alpha1": ["WafPolicy", "CachePolicy"],
    "security.istio.io/v1": [
        "AuthorizationPolicy",
        "RequestAuthentication",
    ],
}


@functools.cache
def start() -> Path:
    """Gives the kubeconfig."""
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    network.set_up(folder)

    # No program may find the user's clusters, registries or HTTP proxy.
    (folder / "redan").symlink_to(os.environ["REDAN_BINARY"])
    path = f"{folder}:{os.environ['REDAN_MESH_TOOLS']}:{os.environ['PATH']}"
    kubeconfig = folder / "kubeconfig"
    os.environ.clear()
    os.environ.update(PATH=path, HOME=str(folder), KUBECONFIG=str(kubeconfig))

    request = (
        "req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -subj /CN=api"
    )
    run(
        "openssl",
        *request.split(),
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-addext",
        "basicConstraints=CA:FALSE",
        cwd=folder,
    )
    password = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{password},test,1,system:masters\n")
    authority = base64.b64encode((folder / "tls.crt").read_bytes()).decode()
    server = {
        "server": "https://127.0.0.1:6443",
        "certificate-authority-data": authority,
    }
    access = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": password}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    kubeconfig.write_text(json.dumps(access))
    api_server = f"""kube-apiserver --etcd-servers=http://127.0.0.1:2379
        --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
        --tls-cert-file=tls.crt --tls-private-key-file=tls.key
        --token-auth-file=tokens.csv --authorization-mode=RBAC
        --service-account-issuer=https://127.0.0.1 --service-account-key-file=tls.crt
        --service-account-signing-key-file=tls.key --disable-admission-plugins=ServiceAccount
        --service-cluster-ip-range={network.SERVICES} --feature-gates=ImageVolume=true"""
    for command in ["etcd", api_server, f"crane registry serve --address={REGISTRY}"]:
        stack.enter_context(running(command.split()[0], command.split(), folder))
    until("the API server", lambda: kubectl("get", "namespace", "default"))
    if ENVOY_GATEWAY_SOURCE:
        crds = Path(ENVOY_GATEWAY_SOURCE, "charts/gateway-helm/charts/crds/crds")
        kubectl("apply", "--server-side", "--recursive", "-f", str(crds))
        wait_for_crds()
    return kubeconfig


def wait_for_crds() -> None:
    def are_established() -> bool:
        status = '{.items[*].status.conditions[?(@.type=="Established")].status}'
        count = len(kubectl("get", "crd", "-o", "name").split())
        return (
            kubectl("get", "crd", "-o", f"jsonpath={status}").split()
            == ["True"] * count
        )

    until("the definitions", are_established)


def kubectl(*arguments: str, stdin: str = "") -> str:
    return run("kubectl", *arguments, stdin=stdin)


def read(namespace: str, *what: str) -> Object:
    return json.loads(kubectl("get", "-n", namespace, "-o", "json", *what))


def manifest(kind: str, name: str, **fields: object) -> Object:
    version = next((group for group, kinds in GROUPS.items() if kind in kinds), "v1")
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def apply(namespace: str, *objects: Object) -> None:
    items = {"apiVersion": "v1", "kind": "List", "items": objects}
    kubectl("apply", "-n", namespace, "-f", "-", stdin=json.dumps(items))


def create_namespace(name: str, labels: dict[str, str] | None = None) -> None:
    """With the application as the Service `app`."""
    namespace = manifest("Namespace", name)
    namespace["metadata"]["labels"] = labels or {}
    ports = [{"name": "http", "port": network.ORIGIN_PORT}]
    endpoints = [{"addresses": [network.ORIGIN]}]
    backing = manifest(
        "EndpointSlice", "app", addressType="IPv4", ports=ports, endpoints=endpoints
    )
    backing["metadata"]["labels"] = {"kubernetes.io/service-name": "app"}
    service = manifest("Service", "app", spec={"ports": ports})
    apply(name, namespace, manifest("ServiceAccount", "default"), service, backing)


def reference(kind: str, name: str) -> list[Object]:
    return [{"group": "gateway.networking.k8s.io", "kind": kind, "name": name}]


def gateway(name: str, gateway_class: str, **ports: int) -> Object:
    listeners = [
        {"name": n, "port": port, "protocol": "HTTP"} for n, port in ports.items()
    ]
    spec = {"gatewayClassName": gateway_class, "listeners": listeners}
    return manifest("Gateway", name, spec=spec)


def route(name: str, prefix: str, *gateways: str) -> Object:
    rule = {
        "matches": [{"path": {"value": prefix}}],
        "backendRefs": [{"name": "app", "port": network.ORIGIN_PORT}],
    }
    parents = [{"name": parent} for parent in gateways]
    return manifest("HTTPRoute", name, spec={"parentRefs": parents, "rules": [rule]})

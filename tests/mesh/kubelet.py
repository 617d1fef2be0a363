"""Stands in for the kubelet: runs the proxy of a Deployment's pod.

Proxies have fixed ports and share one network, so only one of each controller runs at a time.
"""

import base64
import contextlib
import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import network
from cluster import CONTROLLERS, ISTIO_SOURCE, Object, kubectl, read
from processes import in_container, run, running, until

ENVOY = Path(os.environ["REDAN_ENVOY"])


class Pod:
    """Creating it has the API server call Istio's injector."""

    def __init__(self, namespace: str, selector: str) -> None:
        self.namespace, self.selector = namespace, selector
        self.stack = contextlib.ExitStack()
        self.pod: Object = {}
        self.admin = 0
        self.volumes: dict[Path, Object] = {}
        # What a custom image of the proxy would hold.
        self.extra_mounts: dict[str, Path] = {}

    def deployment(self) -> Object:
        def found() -> list[Object]:
            return read(self.namespace, "deployments", "-l", self.selector)["items"]

        return until(f"the Deployment {self.selector}", found)[0]

    def start(self) -> None:
        """Replaces the pod, if there is one, with one from the Deployment as it is now."""
        self.stop()
        deployment = self.deployment()
        pod = {"apiVersion": "v1", "kind": "Pod", **deployment["spec"]["template"]}
        pod["metadata"]["generateName"] = deployment["metadata"]["name"] + "-"
        created = self.kubectl("create", "-o", "json", "-f", "-", stdin=json.dumps(pod))
        name = json.loads(created)["metadata"]["name"]
        self.stack.callback(self.kubectl, "delete", "pod", name, "--force")
        status = {
            "phase": "Running",
            "podIP": network.POD,
            "podIPs": [{"ip": network.POD}],
            "hostIP": network.POD,
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        patch = json.dumps({"status": status})
        self.kubectl(
            "patch", "pod", name, "--subresource=status", "--type=merge", "-p", patch
        )
        self.pod = read(self.namespace, "pod", name)
        self.run_proxy(name)

    def stop(self) -> None:
        self.stack.close()
        until("the proxy's end", lambda: not network.is_listening(self.admin))
        self.admin = 0

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        return kubectl("-n", self.namespace, *arguments, stdin=stdin)

    def run_proxy(self, name: str) -> None:
        spec = self.pod["spec"]
        containers = spec["containers"] + spec.get("initContainers", [])
        proxy = next(c for c in containers if c["name"] in ["envoy", "istio-proxy"])
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        mounts = {"/usr/local/bin/envoy": ENVOY, **self.extra_mounts}
        self.volumes = {}
        for mount in proxy["volumeMounts"]:
            mounts[mount["mountPath"]] = folder / mount["name"]
            self.volumes[folder / mount["name"]] = volumes[mount["name"]]
        for path, volume in self.volumes.items():
            self.fill(path, volume)
        env = {entry["name"]: self.value(entry) for entry in proxy["env"]}
        args = [
            re.sub(r"\$\((\w+)\)", lambda m: env[m[1]], arg) for arg in proxy["args"]
        ]
        if proxy["name"] == "envoy":
            self.admin, command = 19000, ["envoy", *args, "--disable-hot-restart"]
        else:
            self.admin, command = 15000, ["pilot-agent", *args]
            env["CLOUD_PLATFORM"] = "none"
            mounts["/usr/local/bin/pilot-agent"] = CONTROLLERS / "pilot-agent"
            # Only Istio's own build of Envoy has the extension that a waypoint asks for.
            text = Path(
                ISTIO_SOURCE, "tools/packaging/common/envoy_bootstrap.json"
            ).read_text()
            template = folder / "bootstrap.json"
            template.write_text(text.replace("if .metadata_discovery", "if false"))
            mounts["/var/lib/istio/envoy/envoy_bootstrap_tmpl.json"] = template
        self.stack.enter_context(running(name, in_container(command, mounts, env)))
        until(f"the proxy {name}", lambda: network.is_listening(self.admin))

    def value(self, entry: Object) -> str:
        """Of an environment variable, or of a file of the downward API."""
        source = entry.get("valueFrom", entry)
        if "resourceFieldRef" in source:
            return (
                "1" if "cpu" in source["resourceFieldRef"]["resource"] else str(1 << 30)
            )
        if "fieldRef" not in source:
            return entry.get("value", "")
        found: Any = self.pod
        for key, quoted in re.findall(
            r"(\w+)|\['(.*?)'\]", source["fieldRef"]["fieldPath"]
        ):
            found = found.get(key or quoted, {})
        if isinstance(found, str):
            return found
        return "\n".join(f"{key}={json.dumps(text)}" for key, text in found.items())

    def fill(self, folder: Path, volume: Object) -> None:
        folder.mkdir()
        files: dict[str, str] = {}
        if "secret" in volume or "configMap" in volume:
            self.project(folder, volume)
        elif source := volume.get("downwardAPI"):
            files = {item["path"]: self.value(item) for item in source["items"]}
        elif source := volume.get("projected"):
            wanted = source["sources"][0]["serviceAccountToken"]
            files[wanted["path"]] = self.kubectl(
                "create",
                "token",
                self.pod["spec"].get("serviceAccountName", "default"),
                f"--audience={wanted['audience']}",
                "--bound-object-kind=Pod",
                f"--bound-object-name={self.pod['metadata']['name']}",
            )
        elif source := volume.get("image"):
            run(
                "sh",
                "-c",
                'crane export "$0" - | tar x',
                source["reference"],
                cwd=folder,
            )
        for name, text in files.items():
            (folder / name).write_text(text)

    def project(self, folder: Path, volume: Object) -> None:
        """Swaps all files of a Secret or a ConfigMap at once, through a link."""
        kind = "secret" if "secret" in volume else "configMap"
        source = volume[kind]
        name = source.get("secretName", source.get("name"))
        files = data(self.namespace, kind, name, source.get("optional", False))
        if "items" in source:
            files = {item["path"]: files[item["key"]] for item in source["items"]}
        version = Path(tempfile.mkdtemp(dir=folder, prefix=".."))
        for key, content in files.items():
            (version / key).write_bytes(content)
            if not (folder / key).is_symlink():
                (folder / key).symlink_to(f"..data/{key}")
        (folder / "..new").symlink_to(version.name)
        (folder / "..new").rename(folder / "..data")

    def sync(self) -> None:
        """Brings the running pod's Secrets and ConfigMaps up to date."""
        for folder, volume in self.volumes.items():
            if "secret" in volume or "configMap" in volume:
                self.project(folder, volume)

    def ask_admin(self, target: str) -> str:
        return network.get(
            self.admin, target, source="127.0.0.1", host="127.0.0.1"
        ).text

    def listeners(self) -> list[Object]:
        dump = json.loads(self.ask_admin("/config_dump?resource=dynamic_listeners"))
        return dump.get("configs", [])

    def filters(self, port: int) -> list[str]:
        """The HTTP filters on a port, once Envoy has applied the latest listener."""
        for entry in self.listeners():
            listener = entry.get("active_state", {}).get("listener")
            if listener and listener["address"]["socket_address"]["port_value"] == port:
                assert "warming_state" not in entry, "the listener is warming"
                assert "error_state" not in entry, entry["error_state"]["details"]
                return http_filters(listener)
        return []


def http_filters(listener: Object) -> list[str]:
    """Each by the name of its Wasm plugin, if it has one."""
    chains = [
        listener.get("default_filter_chain", {}),
        *listener.get("filter_chains", []),
    ]
    configs = [f["typed_config"] for chain in chains for f in chain.get("filters", [])]
    entries = next(
        config["http_filters"] for config in configs if "http_filters" in config
    )
    plugins = [entry.get("typed_config", {}).get("config", {}) for entry in entries]
    return [
        plugin.get("name", entry["name"]) for plugin, entry in zip(plugins, entries)
    ]


def data(namespace: str, kind: str, name: str, is_optional: bool) -> dict[str, bytes]:
    def fetch() -> str:
        return kubectl(
            "get", "-n", namespace, kind, name, "-o", "json", "--ignore-not-found"
        )

    found = fetch() if is_optional else until(f"the {kind} {name}", fetch)
    stored = json.loads(found or "{}")
    texts = {} if kind == "secret" else stored.pop("data", {})
    encoded = stored.get("data", {}) | stored.get("binaryData", {})
    files = {key: base64.b64decode(text) for key, text in encoded.items()}
    return files | {key: text.encode() for key, text in texts.items()}


def secret(namespace: str, name: str) -> dict[str, str]:
    files = data(namespace, "secret", name, False).items()
    return {key: content.decode("latin-1") for key, content in files}

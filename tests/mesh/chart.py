"""The controller's Helm chart, with its pods as processes."""

import contextlib
import json
import shlex
import subprocess
from pathlib import Path

import cluster
from cluster import Object, kubectl, read
from processes import Command, in_container, run, running, until
from project import DOCS, XDS_PORT

NAMESPACE = "redan"
GUIDE = (DOCS / "mesh/kubernetes.md").read_text()
ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


class Chart:
    """Installed as the guide says, from an image that holds the modules."""

    def __init__(self, folder: Path, *values: str) -> None:
        self.folder = folder
        self.replicas: dict[str, tuple[contextlib.ExitStack, int]] = {}
        modules = "usr/local/share/redan/modules"
        image = f"{cluster.REGISTRY}/team/redan-controller:0.1.0"
        script = f"""redan export modules {modules}; tar cf layer.tar {modules}/*.wasm
            crane append --new_layer layer.tar --new_tag {image}; mkdir rules account"""
        if cluster.CRS:
            script += (
                f"; REDAN_RULES_DIR=rules redan rules install crs --from {cluster.CRS}"
            )
        run("bash", "-euc", script, cwd=folder)
        line = GUIDE[GUIDE.index("helm install") :].split("```")[0]
        line = line.replace("registry.example", cluster.REGISTRY).replace("\\\n", "")
        run(*shlex.split(line), *(f"--set={own}" for own in values), cwd=DOCS.parent)
        token = kubectl("-n", NAMESPACE, "create", "token", "redan-controller")
        (folder / "account/token").write_text(token)
        (folder / "account/namespace").write_text(NAMESPACE)
        authority = cluster.start().with_name("tls.crt")
        (folder / "account/ca.crt").write_text(authority.read_text())

    def command(self, workload: Object, pod: str) -> Command:
        container = workload["spec"]["template"]["spec"]["containers"][0]
        words = container["command"] + container["args"]
        words = [word.replace(":18000", f":{XDS_PORT}") for word in words]
        if "run" in words:
            # All pods share one network.
            words += [f"--xds=0.0.0.0:{XDS_PORT}", f"--metrics=0.0.0.0:909{pod[-1]}"]
        mounts = {
            "/usr/local/bin/redan-controller": cluster.CONTROLLER,
            ACCOUNT: self.folder / "account",
            "/rules": self.folder / "rules",
        }
        env = {
            "POD_NAME": pod,
            "POD_NAMESPACE": NAMESPACE,
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": "6443",
            "REDAN_RULES_DIR": "/rules",
        }
        return in_container(words, mounts, env)

    def start(self, *names: str) -> None:
        """A name ends in a digit."""
        deployment = read(NAMESPACE, "deployment", "redan-controller")
        for name in names:
            pod = {"apiVersion": "v1", "kind": "Pod", **deployment["spec"]["template"]}
            pod["metadata"]["name"] = name
            cluster.apply(NAMESPACE, pod)
            stack = contextlib.ExitStack()
            process = stack.enter_context(running(name, self.command(deployment, name)))
            self.replicas[name] = (stack, process)

    def leader(self) -> str:
        """The one pod that the Service leads to."""
        labels = read(NAMESPACE, "service", "redan-controller")["spec"]["selector"]
        selector = ",".join(f"{key}={value}" for key, value in labels.items())

        def selected() -> list[str]:
            pods = read(NAMESPACE, "pods", "-l", selector)["items"]
            names = [pod["metadata"]["name"] for pod in pods]
            return names if len(names) == 1 and names[0] in self.replicas else []

        return until("a leader", selected)[0]

    def kill(self, *names: str) -> None:
        for name in names or list(self.replicas):
            self.replicas.pop(name)[0].close()

    def uninstall(self) -> None:
        """The replicas must have been killed, as the leader would end."""
        helm = ["helm", "uninstall", "redan", "--namespace", NAMESPACE]
        with subprocess.Popen(helm, stdout=subprocess.DEVNULL) as uninstalling:
            name = "redan-controller-uninstall"
            job = until("the job", lambda: read(NAMESPACE, "job", name))
            run(*self.command(job, name))
            now = job["metadata"]["creationTimestamp"]
            done = [
                {"type": kind, "status": "True"}
                for kind in ["SuccessCriteriaMet", "Complete"]
            ]
            status = {"startTime": now, "completionTime": now, "conditions": done}
            patch = ["--subresource=status", "--type=merge", "-p"]
            patch += [json.dumps({"status": status | {"succeeded": 1}})]
            kubectl("-n", NAMESPACE, "patch", "job", name, *patch)
            assert uninstalling.wait(90) == 0

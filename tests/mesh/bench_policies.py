"""`make bench-policies`: one Istio Gateway with a WafPolicy for each of many routes."""

import json
import os
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import cluster
import test_istio
from cluster import Object, kubectl, manifest, read, reference
from kubelet import data
from policies import Policies, create_gateway
from processes import LOGS, until
from project import ATTACK

COUNT = int(os.environ.get("POLICIES", "1000"))
# So many of them have SecLang of their own.
WITH_RULES = int(os.environ.get("WITH_RULES", "50"))
EACH_TEAM = 20
RULES = ["942100", "941100", "932160"]
ROUNDS = 9


def setUpModule() -> None:
    assert cluster.CRS, "set REDAN_CRS_DIR"
    test_istio.setUpModule()


def team(index: int) -> str:
    return f"team-{index // EACH_TEAM}"


def denying(word: str, rule: int = 1) -> str:
    return f'SecRule ARGS:q "@streq {word}" "id:{rule},phase:1,deny,status:451"'


def route_and_policy(index: int) -> list[Object]:
    """No two policies are equal."""
    name = f"app-{index}"
    route = cluster.route(name, "/")
    route["spec"]["parentRefs"] = [{"name": "public", "namespace": "infra"}]
    route["spec"]["hostnames"] = [f"{name}.test"]
    exclusion = {"rule": RULES[index % 3], "field": f"query:text{index}"}
    spec: Object = {
        "targetRefs": reference("HTTPRoute", name),
        "exclusions": [exclusion | {"path": f"/{name}/edit"}],
        "paranoiaLevel": 1 + (index % 10 == 3),
        "presets": [[], [], ["wordpress"], ["grafana"]][index % 4],
    }
    if index >= COUNT - WITH_RULES:
        spec["directives"] = denying(name)
    objects = [route, manifest("WafPolicy", name, spec=spec)]
    for own in objects:
        own["metadata"]["namespace"] = team(index)
    return objects


def create(objects: list[Object]) -> None:
    for start in range(0, len(objects), 200):
        items = {
            "apiVersion": "v1",
            "kind": "List",
            "items": objects[start : start + 200],
        }
        kubectl("create", "-f", "-", stdin=json.dumps(items))


def timed(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


def mebibytes(program: str, field: str) -> int:
    """The most of any process of this program."""
    texts = [path.read_text() for path in Path("/proc").glob("[0-9]*/status")]
    own = [text for text in texts if text.startswith(f"Name:\t{program[:15]}\n")]
    return max(int(re.findall(rf"{field}:\s*(\d+)", text)[0]) for text in own) >> 10


class Benchmark(Policies):
    port = 80

    def test_figures(self) -> None:
        create_gateway("istio", cluster.route("shop", "/shop"))
        for name in sorted({team(index) for index in range(COUNT)}):
            cluster.create_namespace(name)
        routes, policies = map(list, zip(*map(route_and_policy, range(COUNT))))
        create(routes)
        self.proxy = self.pod("infra", "gateway.networking.k8s.io/gateway-name=public")
        self.install()
        spec = {
            "targetRefs": reference("Gateway", "public"),
            "crs": "4",
            "mayLoosen": ["*"],
        }
        cluster.apply("infra", manifest("WafPolicy", "baseline", spec=spec))
        until("the pods' new template", self.is_wired)
        self.proxy.start()
        self.serial = 0

        columns = {}
        for count, new in [(1, policies[:1]), (COUNT, policies[1:])]:
            create(new)
            self.wait_for_all()
            columns[count] = self.measure(count)
        print(
            f"\n\n| Route policies | {' | '.join(map(str, columns))} |\n|---|--:|--:|"
        )
        for name in columns[1]:
            print(f"| {name} | {' | '.join(own[name] for own in columns.values())} |")

    def wait_for_all(self) -> None:
        def are_enforced() -> bool:
            rows = kubectl("get", "wafpolicies", "-A", "--no-headers").splitlines()
            late = [row for row in rows if "1/1" not in row or "False" in row]
            assert not late, (len(late), late[0])
            return True

        until("all policies", are_enforced)

    def status(self, target: str) -> int:
        return self.get(target, {"host": "app-0.test"}).status

    def edits(self, policy: str, spec: Callable[[str], Object]) -> str:
        """From starting `kubectl` until a request shows the edit."""
        namespace, name = policy.split("/")

        def edit() -> None:
            self.serial += 1
            word = f"word{self.serial}x"
            patch = ["--type=merge", "-p", json.dumps({"spec": spec(word)})]
            kubectl("-n", namespace, "patch", "wafpolicy", name, *patch)
            for _ in range(6000):
                start = time.monotonic()
                status = self.status(f"/?q={word}")
                self.pause = max(self.pause, time.monotonic() - start)
                if status != 200:
                    self.assertIn(status, [400, 403, 451])
                    return
                time.sleep(0.01)
            self.fail("the edit did not arrive")

        times = []
        for _ in range(ROUNDS):
            times.append(timed(edit))
            time.sleep(1)
        return f"{statistics.median(times):.2f} ({max(times):.2f})"

    def measure(self, count: int) -> dict[str, str]:
        self.pause = 0.0
        figures = {}
        for name, policy, spec in [
            (
                "A route's settings",
                "team-0/app-0",
                lambda word: {"denyPatterns": [word]},
            ),
            (
                "A route's SecLang",
                "team-0/app-0",
                lambda word: {"directives": denying(word)},
            ),
            (
                "The baseline's settings",
                "infra/baseline",
                lambda word: {"denyPatterns": [word]},
            ),
            (
                "The baseline's SecLang",
                "infra/baseline",
                lambda word: {"directives": denying(word, 2)},
            ),
        ]:
            figures[f"{name}: median (longest), s"] = self.edits(policy, spec)
        figures["The slowest request meanwhile, s"] = f"{self.pause:.2f}"
        self.wait_for_all()
        stats = self.proxy.ask_admin(
            "/stats?filter=runtime.v8.active|server.concurrency"
        )
        values = dict(re.findall(r"(\w+): (\d+)", stats))
        workers = json.loads(self.proxy.ask_admin("/server_info"))[
            "command_line_options"
        ]
        figures["Wasm VMs, workers"] = f"{values['active']}, {workers['concurrency']}"
        figures["The controller's peak RSS, MiB"] = str(
            mebibytes("redan-controller", "VmHWM")
        )
        figures["Envoy's RSS, MiB"] = str(mebibytes("envoy", "VmRSS"))
        maps = read(
            "infra", "configmaps", "-l", "app.kubernetes.io/managed-by=redan-controller"
        )
        names = [own["metadata"]["name"] for own in maps["items"]]
        sizes = [
            sum(map(len, data("infra", "configmap", own, False).values()))
            for own in names
        ]
        figures["The largest ConfigMap, KiB"] = str(max(sizes) >> 10)

        def start_alone() -> None:
            self.proxy.start()
            self.assertIn(until("a listener", lambda: self.status(ATTACK)), [400, 403])

        self.chart.kill()
        self.proxy.stop()
        figures["A proxy starts without the controller, s"] = (
            f"{timed(start_alone):.1f}"
        )
        log = Path(LOGS, f"restarted-{count}1.log")
        self.chart.start(log.stem)
        until("the Lease", lambda: "leads" in log.read_text())
        serves = timed(lambda: until("xDS", lambda: "serving xDS" in log.read_text()))
        figures["A new leader compiles all, s"] = f"{serves:.1f}"
        self.wait_for_all()
        return figures

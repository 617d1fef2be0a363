"""What a user has and does: a `redan.toml`, the guides' commands, and `redan serve`."""

import re
import tempfile
import unittest
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path

import cluster
import network
from kubelet import Pod
from network import Reply
from processes import becomes, run, running, until

DOCS = Path(__file__).resolve().parents[2] / "docs"

ATTACK = "/?q=%3Cscript%3Ealert(1)%3C/script%3E"
# How the WAF answers an attack with the exported rules, and with those of `redan serve`.
EXPORTED, SERVED = 406, 409
# How it answers this client.
UNWELCOME, TEAPOT = "192.0.2.66", 418

# Envoy Gateway has the port of the guides.
XDS_PORT = 18010
LIVE = f"--live redan.redan.svc:{XDS_PORT}"
REGISTRY = f"--registry {cluster.REGISTRY}/team"

POLICIES = f"""
[[route]]
path = "/{{*rest}}"
waf_profile = "site"
cache_profile = "site"
[cache_profile.site]
[waf_profile.site]
block_status = {EXPORTED}
directives = ['SecRule REMOTE_ADDR "@ipMatch {UNWELCOME}" "id:1,phase:1,deny,status:{TEAPOT}"']
"""

FLEET = f"""
[reputation]
proxies = []
ban_above = 20
update_secs = 1
[xds]
listen = "127.0.0.1:{XDS_PORT}"
cert_path = "certs/server.crt"
key_path = "certs/server.key"
client_ca_path = "certs/ca.crt"
"""

# Given a user, the query and the headers of a request of theirs.
Login = Callable[[str], tuple[str, Mapping[str, str]]]


class Project(unittest.TestCase):
    """A test in a folder with a `redan.toml`, against the proxy on `port`."""

    port = 0

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "redan.toml").write_text(POLICIES)
        self.sh(f"""redan export oci
            for f in waf cache; do crane push oci/redan-$f {cluster.REGISTRY}/team/redan-$f; done""")

    def sh(self, script: str) -> str:
        return run("bash", "-euo", "pipefail", "-c", script, cwd=self.folder)

    def export(self, arguments: str) -> None:
        self.sh(f"redan export {arguments} {REGISTRY} | kubectl apply -f -")

    def guide(self, page: str, index: int) -> str:
        """One of a page's shell blocks, with this cluster's registry and port."""
        blocks = re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
        script = blocks[index].replace("registry.example", cluster.REGISTRY)
        return script.replace(":18000", f":{XDS_PORT}")

    def prepare_live(self, node: str) -> None:
        self.sh(f"redan certs --server redan.redan.svc --node {node}")
        (self.folder / "redan.toml").write_text(POLICIES + FLEET)

    def serve(self) -> None:
        served = POLICIES.replace(str(EXPORTED), str(SERVED)) + FLEET
        (self.folder / "served.toml").write_text(served)
        command = ["redan", "serve", "--config", "served.toml"]
        self.enterContext(running("redan", command, self.folder))

    def pod(self, namespace: str, selector: str) -> Pod:
        pod = Pod(namespace, selector)
        self.addCleanup(pod.stop)
        pod.start()
        return pod

    def get(
        self,
        target: str,
        headers: Mapping[str, str] | None = None,
        source: str = network.CLIENT,
    ) -> Reply:
        return network.get(self.port, target, headers, source)

    def wait_for_waf(self, status: int) -> None:
        becomes(status, lambda: self.get(ATTACK).status)
        becomes(200, lambda: self.get("/").status)

    def wait_for_filters(self, pod: Pod, *expected: str) -> list[str]:
        """Waits until the WAFs and caches are these, and gives the whole chain."""

        def ours() -> tuple[str, ...]:
            return tuple(
                n for n in pod.filters(self.port) if re.search(r"[.-](waf|cache)\b", n)
            )

        becomes(expected, ours)
        return pod.filters(self.port)

    def warm(self, prefix: str = "", headers: Mapping[str, str] | None = None) -> str:
        """Gives a new URL that one cache, and no second, answers."""
        target = f"{prefix}/public/{uuid.uuid4()}"
        until(f"a hit on {target}", lambda: self.get(target, headers).is_hit)
        self.assertEqual(self.get(target, headers).cache_status.count("redan;"), 1)
        return target

    def expect_purge(self) -> None:
        target = self.warm()
        self.sh(f"redan purge --config served.toml --timeout 60 {target}")
        self.assertFalse(self.get(target).is_hit)

    def expect_own_responses(self, prefix: str, login: Login) -> None:
        """Neither user gets the other's response, unless the origin has called it public."""

        def ask(path: str, user: str) -> Reply:
            query, headers = logins[user]
            reply = self.get(f"{prefix}{path}{query}", headers)
            self.assertEqual(reply.status, 200, reply.text)
            return reply

        logins = {user: login(user) for user in ["ann", "bob"]}
        with self.subTest(prefix):
            until(
                "a hit on a public response", lambda: ask("/public/logo", "ann").is_hit
            )
            replies = [ask("/me", user) for user in ["ann", "ann", "bob"]]
            self.assertNotEqual(replies[0].text, replies[2].text)
            self.assertEqual([reply.is_hit for reply in replies], [False] * 3)

    def expect_ban(self, address: str) -> None:
        self.sh(f"redan ban --config served.toml --timeout 60 {address}")
        self.assertEqual(self.get("/", source=address).status, 403)
        for forged in [
            "192.0.2.9",
            "192.0.2.9, 192.0.2.8",
            "::1",
            "," * 30 + "192.0.2.9",
        ]:
            reply = self.get("/", {"x-forwarded-for": forged}, address)
            self.assertEqual(reply.status, 403, forged)
        self.assertEqual(self.get("/").status, 200)

    def expect_reports(self, address: str) -> None:
        """Blocks reach the control plane, which bans their client."""
        becomes(403, lambda: self.get(ATTACK, source=address).status)

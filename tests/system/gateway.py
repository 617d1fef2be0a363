"""`redan run` in front of a small application, in a network that is the tests' own."""

import contextlib
import http.server
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
import unittest
import urllib.request
from pathlib import Path

REDAN = os.environ["REDAN_BINARY"]
HTTP, HTTPS, ORIGIN, ADMIN = 8080, 8443, 3000, 9900
PATIENCE_SECS = 60
SERVER = f"""
[upstreams]
app = "http://127.0.0.1:{ORIGIN}"
[server]
workers = 1
state_dir = "state"
listen_http = "[::]:{HTTP}"
"""
TLS = f"""
listen_https = "[::]:{HTTPS}"
http3 = true
[tls]
cert_path = "tls.crt"
key_path = "tls.key"
"""


def run(*command, cwd=None):
    done = subprocess.run(
        command,
        cwd=cwd,
        text=True,
        capture_output=True,
        timeout=PATIENCE_SECS,
        check=False,
    )
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout


def until(what, probe):
    deadline = time.monotonic() + PATIENCE_SECS
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if result := probe():
                return result
        time.sleep(0.02)
    raise AssertionError(f"gave up waiting for {what}")


class Application(http.server.BaseHTTPRequestHandler):
    """Each page says what was asked, and has a form."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        sent = self.rfile.read(int(self.headers["content-length"] or 0)).decode()
        page = f"""<title>app</title><link rel=icon href=data:,><p>{self.command} {sent}</p>
            <form method=post action=/shop/order><input name=item value=mug></form>"""
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.send_header("content-length", str(len(page)))
        self.send_header(
            "cache-control",
            "public, max-age=600" if "cached" in self.path else "no-store",
        )
        self.end_headers()
        self.wfile.write(page.encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Origin(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6


class Gateway(unittest.TestCase):
    def setUp(self):
        is_alone = [name for _, name in socket.if_nameindex()] == ["lo"]
        assert is_alone and os.getpid() == 1, "run this with `make test-system`"
        run("ip", "link", "set", "lo", "up")
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.log = self.folder / "redan.log"
        request = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc
            -subj /CN=shop.test -addext subjectAltName=DNS:shop.test -keyout tls.key -out tls.crt"""
        run(*request.split(), cwd=self.folder)
        origin = self.enterContext(Origin(("::", ORIGIN), Application))
        threading.Thread(target=origin.serve_forever, daemon=True).start()
        self.addCleanup(origin.shutdown)

    def save(self, text, has_tls=True):
        """With TLS, the other port only redirects."""
        (self.folder / "new").write_text(SERVER + TLS * has_tls + text)
        (self.folder / "new").rename(self.folder / "redan.toml")

    def start(self, *flags, under=()):
        with self.log.open("a") as log:
            command = [*under, REDAN, "run", "--config", "redan.toml", *flags]
            process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        self.addCleanup(process.wait, PATIENCE_SECS)
        self.addCleanup(process.send_signal, signal.SIGTERM)

        def is_ready():
            assert process.poll() is None, self.log.read_text()
            return self.admin("/readyz")

        until("Redan", is_ready)
        return process

    def redan(self, *words):
        return run(REDAN, *words, "--config", "redan.toml", cwd=self.folder)

    def admin(self, target):
        with urllib.request.urlopen(
            f"http://127.0.0.1:{ADMIN}{target}", timeout=30
        ) as reply:
            return reply.read().decode()

    def metric(self, name):
        lines = self.admin("/metrics").splitlines()
        return sum(int(line.split()[-1]) for line in lines if line.startswith(name))

    def logged(self, text):
        until(repr(text), lambda: text in self.log.read_text())


def envoy_of(redan):
    """Its folder in /proc."""
    children = Path(f"/proc/{redan.pid}/task").glob("*/children")
    (envoy,) = " ".join(own.read_text() for own in children).split()
    return Path("/proc", envoy)


def envoy_cpu_us(redan):
    """Of all its threads, so far."""
    threads = envoy_of(redan).glob("task/*/schedstat")
    return sum(int(own.read_text().split()[0]) for own in threads) / 1000

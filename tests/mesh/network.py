"""The namespace's addresses, its resolver, the application, and a client."""

import base64
import hashlib
import hmac
import http.client
import http.server
import json
import os
import socket
import socketserver
import ssl
import threading
import urllib.parse
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from processes import run

# Kubernetes refuses 127.0.0.0/8 for endpoints, so these networks are put on the loopback interface.
HOSTS, SERVICES = "192.0.2.0/24", "198.51.100.0/24"
ORIGIN, ORIGIN_PORT = "192.0.2.10", 3000
POD = "192.0.2.20"
CLIENT = "192.0.2.100"

KEY = b"the key that signs the tests' tokens"
ISSUER = "https://issuer.test"


def set_up(folder: Path) -> None:
    interfaces = [name for _, name in socket.if_nameindex()]
    is_alone = interfaces == ["lo"] and os.getpid() == 1
    assert is_alone, (
        "run this with `make test-mesh`, which gives it a network of its own"
    )
    run("ip", "link", "set", "lo", "up")
    for network in [HOSTS, SERVICES]:
        run("ip", "address", "add", network.replace(".0/", ".1/"), "dev", "lo")
    (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    run("mount", "--bind", folder / "resolv.conf", "/etc/resolv.conf")
    for server in [
        socketserver.UDPServer(("127.0.0.1", 53), Resolver),
        http.server.ThreadingHTTPServer(("", ORIGIN_PORT), Application),
    ]:
        threading.Thread(target=server.serve_forever, daemon=True).start()


class Resolver(socketserver.BaseRequestHandler):
    """Names under `.test` are the application, and all others are 127.0.0.1."""

    def handle(self) -> None:
        query, channel = self.request
        question = query[12 : query.index(0, 12) + 5]
        address = ORIGIN if question[:-4].endswith(b"\x04test\0") else "127.0.0.1"
        record = b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4" + socket.inet_aton(address)
        answers = [record] if question[-4:-2] == b"\0\1" else []
        head = query[:2] + b"\x81\x80\0\1" + len(answers).to_bytes(2) + bytes(4)
        channel.sendto(head + question + b"".join(answers), self.client_address)


class Application(http.server.BaseHTTPRequestHandler):
    """Says whom a request is from, in a response that lasts ten minutes.

    It is also the authorization service, under `/check`, and an OpenID provider's token endpoint.
    """

    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        if self.path.startswith("/check"):
            user = self.headers.get("cookie", "").removeprefix("sid=")
            self.answer(200 if user else 403, "", {"caller": user})
            return
        names = [
            "x-sub",
            "caller",
            "authorization",
            "cookie",
            "x-forwarded-client-cert",
        ]
        user = next(filter(None, map(self.headers.get, names)), "nobody")
        sharing = "public, " if "/public/" in self.path else ""
        self.answer(200, user, {"cache-control": f"{sharing}max-age=600"})

    def do_POST(self) -> None:
        form = self.rfile.read(int(self.headers["content-length"])).decode()
        user = urllib.parse.parse_qs(form)["code"][0]
        tokens = {"access_token": user, "id_token": token(user), "expires_in": 600}
        self.answer(200, json.dumps(tokens), {"content-type": "application/json"})

    def answer(self, status: int, body: str, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in {**headers, "content-length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


JWKS = json.dumps({"keys": [{"kty": "oct", "alg": "HS256", "k": base64url(KEY)}]})


def token(user: str) -> str:
    parts = [{"alg": "HS256"}, {"iss": ISSUER, "sub": user, "exp": 2**32}]
    signed = ".".join(base64url(json.dumps(part).encode()) for part in parts)
    return f"{signed}.{base64url(hmac.digest(KEY, signed.encode(), hashlib.sha256))}"


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def cache_status(self) -> str:
        return ", ".join(self.headers.get_all("cache-status", []))

    @property
    def is_hit(self) -> bool:
        return "; hit" in self.cache_status


def get(
    port: int,
    target: str,
    headers: Mapping[str, str] | None = None,
    source: str = CLIENT,
    tls: ssl.SSLContext | None = None,
    host: str = POD,
) -> Reply:
    connection = http.client.HTTPConnection(host, port, 30, (source, 0))
    try:
        connection.connect()
        if tls:
            connection.sock = tls.wrap_socket(
                connection.sock, server_hostname="shop.test"
            )
        connection.request(
            "GET", target, headers={"host": "shop.test", **(headers or {})}
        )
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read().decode())
    finally:
        connection.close()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

"""A second network namespace with the clients, at the other end of a virtual cable."""

import ctypes
import os
import socket
import unittest
from pathlib import Path

from gateway import Gateway, run

SERVER = {socket.AF_INET: "192.0.2.1", socket.AF_INET6: "2001:db8::1"}
# Clients may have any of these addresses.
CLIENTS = ["10.0.0.0/8", "2001:db8:100::/40"]
IP_FREEBIND, CAP_BPF = 15, 39
LIBC = ctypes.CDLL(None, use_errno=True)

HOME = f"/proc/self/fd/{os.open('/proc/self/ns/net', os.O_RDONLY)}"


def may_load_programs():
    held = Path("/proc/self/status").read_text().split("CapEff:")[1].split()[0]
    users = Path("/proc/self/uid_map").read_text().split()[2]
    return int(held, 16) >> CAP_BPF & 1 and users != "1"


def enter(namespace):
    descriptor = os.open(namespace, os.O_RDONLY)
    assert LIBC.setns(descriptor, 0) == 0, ctypes.get_errno()
    os.close(descriptor)


@unittest.skipUnless(may_load_programs(), "only root can load an XDP program")
class TwoHosts(Gateway):
    def setUp(self):
        super().setUp()
        run("ip", "netns", "add", "clients")
        self.addCleanup(run, "ip", "netns", "delete", "clients")
        self.addCleanup(run, "ip", "link", "delete", "front")
        commands = [
            "link add front type veth peer name back netns clients",
            "address add 192.0.2.1/24 dev front",
            "address add 2001:db8::1/64 dev front nodad",
            "link set front up",
            "-n clients address add 192.0.2.2/24 dev back",
            "-n clients address add 2001:db8::2/64 dev back nodad",
            "-n clients link set back up",
            "-n clients link set lo up",
            f"route add {CLIENTS[0]} via 192.0.2.2",
            f"route add {CLIENTS[1]} via 2001:db8::2",
            *(f"-n clients route add local {own} dev lo" for own in CLIENTS),
        ]
        for command in commands:
            run("ip", *command.split())

    def socket_of(self, client, kind=socket.SOCK_STREAM):
        enter("/run/netns/clients")
        try:
            own = socket.socket(
                socket.AF_INET6 if ":" in client else socket.AF_INET, kind
            )
        finally:
            enter(HOME)
        own.setsockopt(socket.IPPROTO_IP, IP_FREEBIND, 1)
        own.bind((client, 0))
        return own

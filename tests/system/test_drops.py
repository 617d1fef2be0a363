"""Bans in the kernel."""

import signal
import socket
import time

from gateway import HTTP, HTTPS, ORIGIN, envoy_of, run, until
from hosts import SERVER, TwoHosts

SITE = """
[[route]]
path = "/{*rest}"
upstream = "app"
[bans]
xdp_interface = "front"
list_paths = ["drop.txt"]
allow = ["10.1.0.7", "2001:db8:101::7"]
"""
DROPPED = "redan_xdp_dropped_packets_total"
DROP, REDIRECT = "dropped", 301


class Drops(TwoHosts):
    def setUp(self):
        super().setUp()
        # The last has the addresses that IPv4's are mapped to.
        (self.folder / "drop.txt").write_text("10.1.0.0/16\n2001:db8:101::/48\n::/8\n")
        self.save(SITE)

    def fate(self, client, port=HTTP, options=b""):
        with self.socket_of(client) as own:
            if options:
                own.setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, options)
            # The kernel answers a SYN at once, however busy Envoy is.
            own.settimeout(0.5)
            try:
                own.connect((SERVER[own.family], port))
            except TimeoutError:
                return DROP
            except ConnectionRefusedError:
                return "closed"
            own.settimeout(30)
            own.sendall(
                b"GET / HTTP/1.1\r\nhost: shop.test\r\nconnection: close\r\n\r\n"
            )
            return int(own.makefile("rb").read().split()[1])

    def has_program(self):
        return "xdp" in run("ip", "link", "show", "front")

    def test_only_banned_clients_packets_to_the_listeners_are_dropped(self):
        self.start()
        until("IPv6", lambda: self.fate("2001:db8:102::1") == REDIRECT)
        for listed, exempt, other in [
            ("10.1.2.3", "10.1.0.7", "10.2.0.1"),
            ("2001:db8:101::9", "2001:db8:101::7", "2001:db8:102::1"),
        ]:
            fates = [self.fate(own) for own in [listed, exempt, other]]
            self.assertEqual(fates, [DROP, REDIRECT, REDIRECT])
            self.assertEqual(
                [self.fate(listed, HTTPS), self.fate(listed, ORIGIN)], [DROP, 200]
            )
            before = self.metric(DROPPED)
            with self.socket_of(listed, socket.SOCK_DGRAM) as own:
                for port in [HTTP, ORIGIN, HTTPS]:
                    own.sendto(b"quic", (SERVER[own.family], port))
            until("the count", lambda count=before + 1: self.metric(DROPPED) == count)
            self.redan("ban", other)
            self.assertEqual(self.fate(other), DROP)
            self.redan("unban", other)
            self.assertEqual(self.fate(other), REDIRECT)
        self.assertEqual(self.fate("10.1.2.3", options=b"\1" * 8), DROP)

        (self.folder / "drop.txt").write_text("10.3.0.0/16\n")
        until("the new list", lambda: self.fate("10.1.2.3") == REDIRECT)
        self.assertEqual(self.fate("10.3.0.1"), DROP)
        self.save(SITE.replace('xdp_interface = "front"', ""))
        until("the 403", lambda: self.fate("10.3.0.1") == 403)
        self.assertFalse(self.has_program())

    def test_a_ban_ends_without_redan_and_the_program_ends_with_it(self):
        redan = self.start()
        self.redan("ban", "10.4.0.1")
        self.redan("ban", "10.2.0.1", "--for", "5s")
        redan.send_signal(signal.SIGSTOP)
        self.addCleanup(redan.send_signal, signal.SIGCONT)
        self.assertEqual(self.fate("10.2.0.1"), DROP)
        time.sleep(6)
        self.assertEqual(
            [self.fate("10.2.0.1"), self.fate("10.4.0.1")], [REDIRECT, DROP]
        )
        redan.send_signal(signal.SIGCONT)

        successor = self.start("--replace")
        redan.wait(60)
        until("the successor's program", lambda: self.metric("redan_xdp_attached"))
        self.assertEqual(self.fate("10.4.0.1"), DROP)
        successor.kill()
        successor.wait()
        self.assertFalse(self.has_program())

    def test_what_is_missing_is_named_and_the_403_stays(self):
        def only(*capabilities):
            """As systemd gives them to another user than root."""
            listed = ",".join(f"+{own}" for own in capabilities)
            sets = [f"--inh-caps={listed}", f"--ambient-caps={listed}"]
            return ["setpriv", "--securebits=+noroot", *sets]

        redan = self.start(under=only("net_admin"))
        self.logged("cannot drop packets on front: this process lacks CAP_BPF;")
        self.assertEqual(
            [self.fate("10.1.2.3"), self.metric("redan_xdp_attached")], [403, 0]
        )
        redan.terminate()
        redan.wait(60)
        redan = self.start(under=only("net_admin", "bpf"))
        self.assertRegex((envoy_of(redan) / "status").read_text(), r"CapPrm:\s+0+\n")
        self.assertEqual(self.fate("10.1.2.3"), DROP)
        self.save(SITE.replace("front", "gone"))
        self.logged("cannot drop packets on gone: there is no such interface")
        self.assertEqual(self.fate("10.1.2.3"), 403)

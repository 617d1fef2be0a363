"""What it costs to refuse a connection, with 100,000 entries in a block list."""

import ctypes
import ipaddress
import os
import platform
import random
import ssl
import statistics
from pathlib import Path

from gateway import HTTPS, envoy_cpu_us, until
from hosts import LIBC, SERVER, TwoHosts

SITE = '[[route]]\npath = "/{*rest}"\nupstream = "app"\n[bans]\nlist_paths = ["drop.txt"]\n'
ENTRIES, CONNECTIONS, RUNS = 100_000, 2000, 3
SYS_BPF, BPF_ENABLE_STATS = {"x86_64": 321, "aarch64": 280}[platform.machine()], 32


def kernel_figures(redan):
    """The sums over its programs and maps."""
    sums = {"run_time_ns:": 0, "run_cnt:": 0, "memlock:": 0}
    for descriptor in Path(f"/proc/{redan.pid}/fdinfo").iterdir():
        for name, *values in map(str.split, descriptor.read_text().splitlines()):
            if name in sums:
                sums[name] += int(values[0])
    return list(sums.values())


class Drops(TwoHosts):
    def refuse(self, client, tls):
        with self.socket_of(client) as own:
            own.connect((SERVER[own.family], HTTPS))
            with tls.wrap_socket(own, server_hostname="shop.test") as secure:
                secure.sendall(b"GET / HTTP/1.1\r\nhost: shop.test\r\n\r\n")
                self.assertEqual(secure.recv(4096).split()[1], b"403")

    def knock(self, client):
        with self.socket_of(client) as own:
            own.setblocking(False)
            own.connect_ex((SERVER[own.family], HTTPS))

    def test_costs(self):
        dice = random.Random(1)
        numbers = dice.sample(range(10 << 24, 11 << 24), ENTRIES + CONNECTIONS)
        addresses = [str(ipaddress.ip_address(own)) for own in numbers]
        listed, others = addresses[:ENTRIES], addresses[ENTRIES:]
        (self.folder / "drop.txt").write_text("\n".join(listed))
        self.save(SITE)
        redan = self.start()
        tls = ssl.create_default_context(cafile=self.folder / "tls.crt")

        def measure(act, clients):
            """Envoy's µs for each connection, and the program's for each packet."""
            runs = []
            for _ in range(RUNS):
                before = [envoy_cpu_us(redan), *kernel_figures(redan)]
                for client in dice.sample(clients, CONNECTIONS):
                    act(client)
                after = [envoy_cpu_us(redan), *kernel_figures(redan)]
                cpu, nanoseconds, packets, _ = (a - b for a, b in zip(after, before))
                runs.append((cpu / CONNECTIONS, nanoseconds / 1000 / max(packets, 1)))
            return map(statistics.median, zip(*runs))

        refusal, _ = measure(lambda client: self.refuse(client, tls), listed)
        self.save(SITE + 'xdp_interface = "front"')
        until("the program", lambda: self.metric("redan_xdp_attached"))
        timing = LIBC.syscall(
            SYS_BPF, BPF_ENABLE_STATS, ctypes.create_string_buffer(4), 4
        )
        self.addCleanup(os.close, timing)
        idle, drop = measure(self.knock, listed)
        self.assertEqual(
            self.metric("redan_xdp_dropped_packets_total"), RUNS * CONNECTIONS
        )
        _, passing = measure(self.knock, others)
        print(f"""
403 over TLS: {refusal:.0f} µs of Envoy's CPU for each connection
Dropped: {drop:.2f} µs for each packet in the program ({refusal / drop:.0f} times less), and {idle:.2f} µs in Envoy
Passed: {passing:.2f} µs for each packet
The kernel's memory: {kernel_figures(redan)[2] / 2**20:.1f} MiB""")

"""What a challenge costs the gateway, and what it costs a client."""

import re
import statistics
import time

from browser import chromium
from gateway import HTTP, Gateway, envoy_cpu_us, run
from test_challenge import SITE

URL = f"http://shop.test:{HTTP}"
SOLUTIONS, RUNS, BITS = 40, 3, 18


class Challenge(Gateway):
    def test_costs(self):
        self.save(SITE, has_tls=False)
        redan = self.start()
        with chromium() as browser:

            def visit():
                began = time.monotonic()
                browser.open(f"{URL}/shop/")
                browser.shows("GET")
                return time.monotonic() - began

            visit()
            waits = []
            for _ in range(SOLUTIONS):
                browser.forget()
                waits.append(1000 * (visit() - visit()))
            cookie, agent = browser.evaluate("[document.cookie, navigator.userAgent]")

        def cost(path, has_cookie, is_refused):
            headers = [
                "Host: shop.test",
                f"user-agent: {agent}",
                "accept: text/html,application/xhtml+xml",
            ]
            headers += [f"cookie: {cookie}"] * has_cookie
            before = envoy_cpu_us(redan)
            report = run(
                "wrk",
                "-t1",
                "-c16",
                "-d3s",
                *(f"-H{own}" for own in headers),
                f"http://127.0.0.1:{HTTP}{path}",
            )
            self.assertEqual("Non-2xx" in report, is_refused, report)
            return (envoy_cpu_us(redan) - before) / int(
                re.search(r"(\d+) requests in", report)[1]
            )

        cases = [
            ("/cached", False, False),
            ("/shop/cached", True, False),
            ("/shop/cached", False, True),
        ]
        runs = [[cost(*case) for case in cases] for _ in range(RUNS)]
        plain, passed, page = map(statistics.median, zip(*runs))
        speed = run(
            "openssl", "speed", "-mr", "-seconds", "1", "-bytes", "16384", "sha256"
        )
        blocks = float(speed.split(":")[-1]) / 64
        wait = statistics.mean(waits)
        print(f"""
A cache hit behind the WAF: {plain:.1f} µs of Envoy's CPU, and {passed:.1f} with the cookie
The page, with its audit record: {page:.1f} µs
Chromium waits {wait:.0f} ms on average, and {max(waits):.0f} at most ({1000 * wait / page:.0f} times the page)
Native code at OpenSSL's rate would need {1000 * 2**BITS / blocks:.0f} ms""")

"""The challenge, in a real browser."""

from browser import chromium
from gateway import HTTP, HTTPS, Gateway

SITE = """
[security_headers]
csp = "default-src 'none'"
[[route]]
path = "/{*rest}"
upstream = "app"
waf_profile = "site"
cache_profile = "site"
[cache_profile.site]
[[waf_profile.site.custom_rules]]
name = "robots"
when = { path = "/shop/*" }
action = "challenge"
"""
ISSUED = 'redan_waf_events_total{profile="site",action="challenge"}'


class Challenge(Gateway):
    def solve_once_and_stay(self, site):
        self.save(SITE, has_tls=site.startswith("https"))
        self.start()
        with chromium() as browser:
            url = f"{site}/shop/a?next=//other.test/#part"
            browser.open(url)
            browser.shows("GET")
            self.assertEqual(browser.evaluate("location.href"), url)
            browser.open(f"{site}/shop/b")
            browser.shows("GET")
            self.assertEqual(self.metric(ISSUED), 1)

            browser.forget()
            browser.evaluate("document.forms[0].submit()")
            browser.shows("POST item=mug")
            self.assertEqual(self.metric(ISSUED), 2)

    def test_over_https(self):
        self.solve_once_and_stay(f"https://shop.test:{HTTPS}")

    def test_over_http(self):
        self.solve_once_and_stay(f"http://shop.test:{HTTP}")

    def test_a_browser_that_cannot_solve_it_is_told_why(self):
        self.save(SITE)
        self.start()
        for blocked, text in [
            ("javascript", "needs JavaScript"),
            ("cookies", "needs cookies"),
        ]:
            with chromium(blocked) as browser:
                browser.open(f"https://shop.test:{HTTPS}/shop/")
                browser.shows(text)
        self.assertEqual(self.metric(ISSUED), 2)

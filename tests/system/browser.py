"""Chromium, by WebDriver."""

import contextlib
import json
import subprocess
import urllib.request

from gateway import until

DRIVER = "http://127.0.0.1:9515"


def call(method, path, **body):
    data = json.dumps(body).encode() if method == "POST" else None
    request = urllib.request.Request(DRIVER + path, data, method=method)
    with urllib.request.urlopen(request, timeout=60) as reply:
        return json.load(reply)["value"]


class Browser:
    def __init__(self, session):
        self.path = f"/session/{session}"

    def open(self, url):
        call("POST", f"{self.path}/url", url=url)

    def evaluate(self, expression):
        return call(
            "POST", f"{self.path}/execute/sync", script=f"return {expression}", args=[]
        )

    def shows(self, text):
        until(
            repr(text), lambda: text in self.evaluate("document.body?.innerText ?? ''")
        )

    def forget(self):
        self.evaluate("sessionStorage.clear()")
        call("DELETE", f"{self.path}/cookie")


@contextlib.contextmanager
def chromium(*blocked):
    """Every host is 127.0.0.1. `blocked` may have `javascript` or `cookies`."""
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"]
    flags += [
        "--host-resolver-rules=MAP *.test 127.0.0.1",
        "--disable-features=HttpsUpgrades",
    ]
    prefs = {f"profile.default_content_setting_values.{own}": 2 for own in blocked}
    wanted = {
        "acceptInsecureCerts": True,
        "goog:chromeOptions": {"args": flags, "prefs": prefs},
    }
    with subprocess.Popen(["chromedriver", "--port=9515", "--silent"]) as driver:
        try:
            until("the driver", lambda: call("GET", "/status"))
            session = call("POST", "/session", capabilities={"alwaysMatch": wanted})
            browser = Browser(session["sessionId"])
            try:
                yield browser
            finally:
                call("DELETE", browser.path)
        finally:
            driver.terminate()

"""Headless Chromium, driven over its DevTools pipe so that no port is opened."""

import json
import os
import select
import shutil
import subprocess
from contextlib import contextmanager

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)

_PATIENCE = 60
_SWITCHES = (
    "--headless",
    "--remote-debugging-pipe",
    # Chromium's sandbox refuses to start as root, which is who a container runs as.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    # These would start a renderer for every page, and others for a window that nobody sees.
    "--disable-features=RenderDocument,BackForwardCache,SpareRendererForSitePerProcess,InitialWebUI,"
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup",
    "--disable-extensions",
    "--no-first-run",
    # A request that a page attempts is seen, but no name resolves.
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@contextmanager
def launch(profile):
    # Chromium reads commands from descriptor 3 and answers on 4.
    shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
    command = [*shell, CHROMIUM, *_SWITCHES, f"--user-data-dir={profile}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()


class Tab:
    def __init__(self, process):
        self._process, self._unread, self._events, self._sent, self._session = process, b"", [], 0, {}
        self.add()

    def add(self):
        """Open another tab and drive that from now on."""
        self._session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def start_over(self):
        """Close every tab, and go on in a new one."""
        earlier = [each for each in self.call("Target.getTargets")["targetInfos"] if each["type"] == "page"]
        self.add()
        for each in earlier:
            self.call("Target.closeTarget", targetId=each["targetId"])

    def open(self, path, width=1000, media="screen", scheme="light"):
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False
        )
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", media=media, features=features)
        self._events = []
        self.call("Page.navigate", url=path if isinstance(path, str) else path.as_uri())
        while not self._heard("Page.loadEventFired"):
            self._receive()

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    @property
    def requests(self):
        urls = [event["request"]["url"] for event in self._heard("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith("data:")]

    @property
    def complaints(self):
        """Whatever reached the console. A request that the page's own policy blocks is among them."""
        self.evaluate("0")
        return self._heard("Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled")

    def call(self, method, **params):
        self._sent += 1
        message = {"id": self._sent, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self._receive()).get("id") != self._sent:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def _heard(self, *methods):
        return [event["params"] for event in self._events if event.get("method") in methods]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], _PATIENCE)[0], "Chromium is silent"
            chunk = os.read(self._process.stdout.fileno(), 1 << 20)
            assert chunk, "Chromium has ended"
            self._unread += chunk
        message, self._unread = self._unread.split(b"\0", 1)
        self._events.append(json.loads(message))
        return self._events[-1]

"""Drives a headless Chromium through a pair of pipes. It can reach no network."""

import json
import os
import subprocess

FLAGS = [
    "--headless",
    "--no-sandbox",  # It refuses to run as root otherwise.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--remote-debugging-pipe",
    "--window-size=1300,1000",
]


class Browser:
    def __init__(self, folder):
        # It reads commands from descriptor 3, and answers on 4.
        self.process = subprocess.Popen(
            [
                "sh",
                "-c",
                'exec chromium "$@" 3<&0 4>&1 </dev/null >&2',
                "sh",
                *FLAGS,
                f"--user-data-dir={folder}",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "HOME": str(folder)},
        )
        self.unread, self.events, self.session = b"", [], {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")

    def close(self):
        self.session = {}
        self.send("Browser.close", {})
        self.process.communicate(timeout=60)

    def send(self, method, params):
        message = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()

    def receive(self):
        while b"\0" not in self.unread:
            more = self.process.stdout.read1(2**20)
            assert more, "Chromium has gone; deploy/setup.sh installs it"
            self.unread += more
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        self.send(method, params)
        while "id" not in (message := self.receive()):
            pass
        assert "result" in message, message
        return message["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired") or self.value("location.protocol") != "file:":
            self.receive()

    def value(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

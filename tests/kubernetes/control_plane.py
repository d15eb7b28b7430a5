"""etcd, kube-apiserver and the Job controller on loopback. There is no node, so no pod runs."""

import contextlib
import ctypes
import http.client
import json
import secrets
import signal
import socket
import ssl
import subprocess
import time

PR_SET_PDEATHSIG = 1


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def die_with_parent():
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


class ControlPlane:
    def __init__(self, programs, folder):
        self.programs = programs
        self.folder = folder
        self.token = secrets.token_hex(16)
        self.servers = {}

    def start(self):
        client, peer, self.port = free_ports(3)
        etcd, peers = (f"http://127.0.0.1:{port}" for port in (client, peer))
        self.spawn(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        subprocess.run(
            "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem"
            " -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split(),
            cwd=self.folder,
            check=True,
            capture_output=True,
        )
        self.tls = ssl.create_default_context(cafile=self.folder / "cert.pem")
        (self.folder / "tokens").write_text(f"{self.token},test,test,system:masters\n")
        self.spawn(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--tls-cert-file=cert.pem",
            "--tls-private-key-file=key.pem",
            "--token-auth-file=tokens",
            "--anonymous-auth=false",
            "--service-account-issuer=test",
            "--service-account-key-file=key.pem",
            "--service-account-signing-key-file=key.pem",
        )
        self.wait_for("the API server", self.is_ready)
        cluster = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": "cert.pem"}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.folder / "kubeconfig").write_text(json.dumps(config))
        self.spawn(
            "kube-controller-manager",
            "--kubeconfig=kubeconfig",
            "--controllers=job",
            "--leader-elect=false",
            "--secure-port=0",
        )

    def stop(self):
        for server in self.servers.values():
            server.kill()
            server.wait()

    def spawn(self, name, *arguments):
        with (self.folder / f"{name}.log").open("w") as log:
            self.servers[name] = subprocess.Popen(
                [self.programs / name, *arguments],
                cwd=self.folder,
                env={},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=die_with_parent,
            )

    def is_ready(self):
        try:
            return self.request("GET", "/readyz")[0] == 200
        except OSError:
            return False

    def wait_for(self, what, look):
        """Returns the first true result of `look`."""
        deadline = time.monotonic() + 90
        while not (found := look()):
            for name, server in self.servers.items():
                if server.poll() is not None:
                    log = (self.folder / f"{name}.log").read_text()
                    raise RuntimeError(f"{name} has ended:\n{log[-2000:]}")
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited in vain for {what}")
            time.sleep(0.1)
        return found

    def request(self, method, path, body=None):
        """Sends text as YAML and anything else as JSON. Returns the status and the reply's text."""
        kind = "merge-patch+json" if method == "PATCH" else "json"
        if isinstance(body, str):
            kind = "yaml"
        elif body is not None:
            body = json.dumps(body)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": f"application/{kind}"}
        link = http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=self.tls)
        with contextlib.closing(link):
            link.request(method, path, body and body.encode(), headers)
            reply = link.getresponse()
            return reply.status, reply.read().decode()

    def call(self, method, path, body=None):
        status, text = self.request(method, path, body)
        if status >= 300:
            raise Refused(json.loads(text)["message"])
        return json.loads(text)


class Refused(Exception):
    pass

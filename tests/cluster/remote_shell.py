#!/usr/bin/env python3
"""Stands in for ssh between the hosts of hosts.py: `remote_shell.py HOST COMMAND...`.

As with ssh, the session crosses the network, and the command is a child of the target's server
(`remote_shell.py --serve`) with a clean environment. If the caller dies, the command only finds
its pipes closed. The status is the command's, or 255 if the connection fails.
"""

import contextlib
import os
import socket
import socketserver
import struct
import subprocess
import sys
import threading

PORT = 22
CONNECT_TIMEOUT_S = 5
FAILED = 255
HEADER = struct.Struct("!BI")
STDIN, STDOUT, STDERR, COMMAND, STATUS = range(5)


class Session:
    """Messages on numbered channels over one connection. An empty one ends its channel."""

    def __init__(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connection = connection
        self.reader = connection.makefile("rb")
        self.sending = threading.Lock()

    def send(self, channel, data):
        with self.sending:
            self.connection.sendall(HEADER.pack(channel, len(data)) + data)

    def receive(self):
        header = self.reader.read(HEADER.size)
        if len(header) < HEADER.size:
            raise ConnectionError("Connection closed by remote host")
        channel, size = HEADER.unpack(header)
        return channel, self.reader.read(size)

    def send_all_of(self, file, channel):
        with contextlib.suppress(OSError), file:
            while data := file.read(65536):
                self.send(channel, data)
            self.send(channel, b"")

    def receive_into(self, file):
        with contextlib.suppress(OSError), file:
            while data := self.receive()[1]:
                file.write(data)


def in_background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def serve_session(connection, *_):
    with contextlib.suppress(ConnectionError):
        session = Session(connection)
        child = subprocess.Popen(
            ["bash", "-c", session.receive()[1]],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=os.environ["HOME"],
            start_new_session=True,
        )
        in_background(session.receive_into, child.stdin)
        errors = in_background(session.send_all_of, child.stderr, STDERR)
        session.send_all_of(child.stdout, STDOUT)
        errors.join()
        status = child.wait()
        session.send(STATUS, bytes([status if status >= 0 else FAILED]))
        # Closing with input unread would reset the connection, and could lose the status.
        while connection.recv(65536):
            pass


def serve():
    server = socketserver.ThreadingTCPServer((socket.gethostname(), PORT), serve_session)
    print("ready", flush=True)
    server.serve_forever()


def call(host, *command):
    connection = socket.create_connection((host, PORT), CONNECT_TIMEOUT_S)
    connection.settimeout(None)
    session = Session(connection)
    session.send(COMMAND, os.fsencode(" ".join(command)))
    in_background(session.send_all_of, open(0, "rb", buffering=0, closefd=False), STDIN)
    while True:
        channel, data = session.receive()
        if channel == STATUS:
            return data[0]
        output = sys.stdout.buffer if channel == STDOUT else sys.stderr.buffer
        output.write(data)
        output.flush()


def main(arguments):
    if not os.path.ismount("/run/disk") or not os.path.exists("/run/hosts"):
        sys.exit("remote_shell.py runs only on the hosts of hosts.py")
    if arguments == ["--serve"]:
        return serve()
    if len(arguments) < 2:
        sys.exit("usage: remote_shell.py HOST COMMAND...")
    try:
        return call(*arguments)
    except OSError as error:
        print(f"ssh: host {arguments[0]} port {PORT}: {error}", file=sys.stderr)
        return FAILED


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

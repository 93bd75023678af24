"""Runs `reviewer` in namespaces where only a few ports can be reached, and where Django cannot be imported.

The new network has nothing but its own loopback. Each allowed port is carried over a Unix socket to the real one.
"""

import select
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path


def relay(server_class, address, connect):
    """Passes each connection to `address` on to the socket that `connect` opens."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), connect() as far:
                while True:
                    source = select.select([self.request, far], [], [])[0][0]
                    if not (data := source.recv(2**16)):
                        return
                    (far if source is self.request else self.request).sendall(data)

    server = server_class(address, Relay)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def let_out(sockets, port):
    """Outside the namespaces: serves the Unix socket for a port."""
    address = f"{sockets}/{port}"
    return relay(socketserver.ThreadingUnixStreamServer, address, lambda: socket.create_connection(("127.0.0.1", port)))


def _let_in(path):
    def connect():
        (far := socket.socket(socket.AF_UNIX)).connect(str(path))
        return far

    relay(socketserver.ThreadingTCPServer, ("127.0.0.1", int(path.name)), connect)


if __name__ == "__main__":
    sockets, hidden, *arguments = sys.argv[1:]
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "empty", hidden], check=True)
    for path in Path(sockets).iterdir():
        _let_in(path)
    sys.modules |= dict.fromkeys(["django", "celery", "redis"])
    from reviewer.cli.main import main

    main(arguments)

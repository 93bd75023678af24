"""Loopback stand-ins for a webhook or chat receiver and for a mail server."""

import email
import email.policy
import json
import socketserver
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Received:
    path: str
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append(Received(self.path, self.headers, body))
        self.server.answering.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(f"An answer that quotes {self.path}".encode())

    def log_message(self, *args):
        pass


class _Mailbox(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        recipients = []
        for line in self.rfile:
            verb = line[:4].upper()
            if verb == b"RCPT":
                recipient = line.decode().partition(":")[2].strip("<>\r\n")
                if code := self.server.refusals.get(recipient):
                    self.wfile.write(f"{code} not for {recipient}\r\n".encode())
                    continue
                recipients.append(recipient)
            elif verb == b"DATA":
                self.wfile.write(b"354 go on\r\n")
                data = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.received.append((recipients, email.message_from_bytes(data, policy=email.policy.default)))
            self.wfile.write(b"221 bye\r\n" if verb == b"QUIT" else b"250 ok\r\n")


@contextmanager
def _serving(server):
    server.received, server.port = [], server.server_address[1]
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def receiver(*statuses):
    """Answers with these statuses, then with 200. It hangs while `answering` is clear."""
    with _serving(ThreadingHTTPServer(("127.0.0.1", 0), _Hook)) as server:
        server.statuses, server.answering = list(statuses), threading.Event()
        server.url = f"http://127.0.0.1:{server.port}/hook/CANARY-in-the-address"
        server.answering.set()
        try:
            yield server
        finally:
            server.answering.set()


def mail_server():
    """Its `refusals` maps a recipient to the code with which it refuses them."""
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Mailbox)
    server.refusals = {}
    return _serving(server)

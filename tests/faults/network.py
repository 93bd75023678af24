"""Bad networks between the workers and what they call. Both lose answers, so that the workers must repeat calls."""

import select
import socket
import socketserver
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

import httpx


class _Link(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, handler, random):
        super().__init__(("127.0.0.1", 0), handler)
        self.port, self.random = self.server_address[1], random
        self.mishaps = Counter()
        self.cut_until = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def cut(self, seconds):
        self.cut_until = time.monotonic() + seconds

    @property
    def is_cut(self):
        return time.monotonic() < self.cut_until

    def handle_error(self, request, client_address):
        """Either end may be killed at any time."""


class HttpLink(_Link):
    """Stands between the workers that have a token and the web server."""

    MISHAPS = {None: 75, "requests lost": 5, "answers cut short": 8, "calls made twice": 6, "calls replayed late": 6}

    def __init__(self, url, random):
        self.web = httpx.Client(base_url=url, timeout=120, limits=httpx.Limits(max_keepalive_connections=0))
        self.server_errors = []
        super().__init__(_HttpRelay, random)


class _HttpRelay(BaseHTTPRequestHandler):
    def do_POST(self):
        link, call = self.server, self.path.partition("?")[0].rpartition("/")[2]
        body = self.rfile.read(int(self.headers["Content-Length"]))
        headers = {name: self.headers[name] for name in ("Authorization", "Content-Type")}

        def send():
            with suppress(httpx.TransportError):
                answer = link.web.post(self.path, content=body, headers=headers)
                if answer.status_code == 500:
                    link.server_errors.append(f"a worker's {call}")
                return answer

        if link.is_cut:
            return
        # Heartbeats would outnumber all other calls. They are lost when the link is cut.
        mishap = None if call == "heartbeat" else link.random.choices(list(link.MISHAPS), link.MISHAPS.values())[0]
        link.mishaps[mishap] += bool(mishap)
        if mishap in ("calls made twice", "calls replayed late"):
            threading.Timer(link.random.uniform(1, 10) if "late" in mishap else 0, send).start()
        if mishap != "requests lost" and (answer := send()):
            self.send_response(answer.status_code)
            self.send_header("Content-Length", str(len(answer.content)))
            self.end_headers()
            self.wfile.write(answer.content[:-1] if mishap == "answers cut short" else answer.content)

    def log_message(self, *args):
        pass


class DatabaseLink(_Link):
    """Stands between the Celery workers and PostgreSQL. It may hang up once a commit has been sent."""

    def __init__(self, port, random):
        self.database = "127.0.0.1", port
        super().__init__(_DatabaseRelay, random)


class _DatabaseRelay(socketserver.BaseRequestHandler):
    def handle(self):
        link, worker = self.server, self.request
        with socket.create_connection(link.database) as database:
            for end in (worker, database):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not link.is_cut:
                for source in select.select([worker, database], [], [], 0.5)[0]:
                    if not (data := source.recv(2**16)):
                        return
                    (database if source is worker else worker).sendall(data)
                    if source is worker and b"COMMIT\0" in data and link.random.random() < 0.08:
                        database.recv(2**16)
                        link.mishaps["answers to a commit lost"] += 1
                        return

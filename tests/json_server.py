"""The base of the loopback mocks that speak JSON."""

import json
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: dict


class JsonServer:
    """`answer` returns a status, a document and perhaps headers. With a status of None, the connection is dropped."""

    def __enter__(self):
        mock, self.requests = self, []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(
                    self.command, url.path, dict(parse_qsl(url.query)), self.headers, json.loads(body or "{}")
                )
                mock.requests.append(request)
                status, document, *headers = mock.answer(request)
                if status:
                    self.send_response(status)
                    for name, value in {"Content-Type": "application/json", **dict(*headers)}.items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    self.wfile.write(json.dumps(document).encode())

            do_POST = do_PUT = do_PATCH = do_GET

            def log_message(self, *args):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.server.shutdown()
        self.server.server_close()

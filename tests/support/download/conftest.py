"""A server of the test's own, whose files, headers and faults the test chooses."""

import hashlib
import threading
from contextlib import suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.formats.samples import WHOLE


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.partition("?")[0].rpartition("/")[2]
        server.asked.append(self.path)
        server.before(name)
        content = server.statuses.get(name, server.files.get(name, server.missing))
        if self.path.startswith("/silent/") or content == "silence":
            server.finished.wait()
        elif self.path.startswith("/moved/"):
            self.answer(302, b"", Location=self.path.removeprefix("/moved"))
        elif isinstance(content, int):
            self.answer(content, b"")
        elif server.validator != "ETag":
            dated = {"Last-Modified": formatdate(server.modified, usegmt=True)} if server.validator else {}
            self.answer(200, content, **dated)
        elif (tag := f'"{hashlib.sha256(content).hexdigest()}"') == self.headers["If-None-Match"]:
            self.answer(304, b"")
        else:
            self.answer(200, content, ETag=tag)

    def do_HEAD(self):
        self.do_GET()

    def answer(self, status, content, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if content and self.command == "GET":
            self.server.sent.append(self.path)
            with suppress(ConnectionError):
                self.wfile.write(content[: len(content) // 2] if self.path.startswith("/cut/") else content)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    validator = "ETag"  # or "Last-Modified", or None
    modified = 1_600_000_000
    missing = 404  # the status or the page for a file that it lacks

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.finished = f"http://127.0.0.1:{self.server_port}", threading.Event()
        self.files, self.statuses, self.asked, self.sent = {"model.h5": WHOLE}, {}, [], []

    def before(self, name):
        """A test's chance to change something, as a request comes."""

    def stop(self):
        self.finished.set()
        self.shutdown()
        self.server_close()


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("KERNLET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = Server()
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.stop()

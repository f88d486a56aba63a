"""Serves the page to whoever has the token. Other users of a login node can reach loopback too."""

from __future__ import annotations

import contextlib
import hmac
import os
import secrets
import shutil
import signal
import socket
import socketserver
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import IO, Any
from urllib.parse import parse_qsl, urlsplit

from merope.errors import SetupError, summarize
from merope.web.site import Site
from merope.workspace import Workspace

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",  # the address holds the token
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class WebServer(socketserver.ThreadingTCPServer):
    """Port 0 stands for any free one."""

    daemon_threads = True
    allow_reuse_address = True

    def __init__(self, workspace: Workspace, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise SetupError(f"Cannot listen on port {port}: {error}. Choose another, or 0 for any.") from None
        self.site = Site(workspace)
        self.token = secrets.token_urlsafe(18)
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}/{self.token}/"

    @property
    def invitation(self) -> str:
        tunnel = f"ssh -L {self.port}:127.0.0.1:{self.port} {socket.gethostname()}"
        return f"The web view is at {self.url}\nFrom another machine, first: {tunnel}"


@contextlib.contextmanager
def served_beside(workspace: Workspace, port: int) -> Iterator[str]:
    """Serve from a fork, which shares no job with a manager and cannot slow it down. Gives the invitation."""
    with WebServer(workspace, port) as server:
        hang_up, line = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                os.close(line)
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                threading.Thread(target=server.serve_forever, daemon=True).start()
                os.read(hang_up, 1)  # returns when the manager is gone, however it ended
            finally:
                os._exit(0)
    os.close(hang_up)
    try:
        yield server.invitation
    finally:
        os.close(line)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


class _Handler(BaseHTTPRequestHandler):
    server: WebServer
    timeout = 30

    def do_GET(self) -> None:
        address = urlsplit(self.path)
        token, slash, route = address.path.removeprefix("/").partition("/")
        with contextlib.suppress(ConnectionError, TimeoutError):
            if not (hmac.compare_digest(token.encode(), self.server.token.encode()) and slash):
                self._refuse(HTTPStatus.FORBIDDEN, "Open the whole address that Merope has printed.")
                return
            try:
                kind, content = self.server.site.answer(route, dict(parse_qsl(address.query)))
            except SetupError as error:
                self._refuse(HTTPStatus.NOT_FOUND, str(error))
            except Exception as error:  # a recipe's own code runs here too
                self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, summarize(error))
            else:
                self._send(HTTPStatus.OK, kind, content)

    def log_message(self, format: str, *args: Any) -> None:
        """The default would print each address, token and all."""

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        self._send(status, "text/plain; charset=utf-8", message.encode(errors="replace"))

    def _send(self, status: HTTPStatus, kind: str, content: bytes | IO[bytes]) -> None:
        self.send_response(status)
        for name, value in {"Content-Type": kind, **_HEADERS}.items():
            self.send_header(name, value)
        self.end_headers()
        if isinstance(content, bytes):
            self.wfile.write(content)
        else:
            with content:
                shutil.copyfileobj(content, self.wfile)

"""Pages on loopback, and the user's browser."""

import contextlib
import os
import sys
import webbrowser
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from devkit.core.errors import UsageError


def server(pages: Mapping[str, Callable[[], str]], port: int) -> ThreadingHTTPServer:
    """Makes each page anew when its path is asked for. Port 0 is any free one."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.headers.get("Host", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
                self.send_error(HTTPStatus.FORBIDDEN)  # another site's name that resolves to loopback
            elif self.path not in pages:
                self.send_error(HTTPStatus.NOT_FOUND)
            else:
                body = pages[self.path]().encode()
                with contextlib.suppress(ConnectionError):
                    self.send_response(HTTPStatus.OK)
                    self.send_header("Content-Type", "text/html; charset=utf-8")
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    try:
        return ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError as error:
        problem = f"cannot listen on port {port}: {error.strerror}"
        raise UsageError(problem, fix="pass another --port, or leave it out") from error


def browse(url: str) -> None:
    """Only on a desktop: elsewhere a text browser would take over the terminal."""
    if sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        webbrowser.open(url)

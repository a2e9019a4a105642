"""Pages on loopback, and the user's browser."""

import contextlib
import sys
import webbrowser
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from devkit.core import scope
from devkit.core.errors import UsageError


def server(pages: Mapping[str, Callable[[], str]], port: int) -> ThreadingHTTPServer:
    """Create a server on loopback that renders a page anew for each request. Port 0 is any free one."""

    session = scope.current()  # the server's threads would otherwise have none

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.headers.get("Host", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
                self.send_error(HTTPStatus.FORBIDDEN)  # another site's name that resolves to loopback
            elif self.path not in pages:
                self.send_error(HTTPStatus.NOT_FOUND)
            else:
                with scope.entered(session):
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
    """Open a page in the browser, but only on a desktop: a text browser would take over the terminal."""
    if sys.platform == "darwin" or scope.variable("DISPLAY") or scope.variable("WAYLAND_DISPLAY"):
        webbrowser.open(url)

"""A small JSON server, for the Gym and for the trainer's side of the pair."""

import contextlib
import json
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Route = Callable[[Any], dict[str, Any]]  # from a request's body to the answer
_LARGEST_BODY = 2**24


def serve(routes: dict[str, Route], host: str, port: int) -> ThreadingHTTPServer:
    """Answer in the background. Routes are named as in `POST /verify`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            try:
                status, answer = self._answer()
            except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
                status, answer = 422, {"detail": f"missing or malformed: {error}"}
            with contextlib.suppress(ConnectionError):  # the caller may have given up
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

        do_POST = do_GET

        def _answer(self) -> tuple[int, dict[str, Any]]:
            size = int(self.headers.get("Content-Length", 0))
            if not 0 <= size <= _LARGEST_BODY:
                raise ValueError(f"the body is over {_LARGEST_BODY >> 20} MiB")
            body = json.loads(self.rfile.read(size) or "null")
            route = routes.get(f"{self.command} {self.path}")
            if route is None:
                return 404, {"detail": "no such page"}
            return 200, route(body)

        def log_message(self, *_: Any) -> None:
            """Log nothing: a line for each reward would bury the rest of the output."""

    server = ThreadingHTTPServer((host, port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server

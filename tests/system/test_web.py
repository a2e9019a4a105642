import threading
from pathlib import Path

import urllib3

from devkit.core import scope
from devkit.system import web


def test_a_page_is_made_in_the_scope_that_created_the_server():
    with scope.entered(scope.Scope(Path("devkit.yaml"), {"WHOSE": "mine"})):
        server = web.server({"/": lambda: str(scope.variable("WHOSE"))}, port=0)
    with server, urllib3.PoolManager() as pool:
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert pool.request("GET", f"http://127.0.0.1:{server.server_port}/").data == b"mine"

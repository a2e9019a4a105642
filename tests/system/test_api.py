import json
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from devkit.system.api import Api, NotAnApi, Unauthorized


def api_at(port, user):
    config = {
        "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "users": [{"name": "u", "user": user}],
    }
    Path("kubeconfig").write_text(json.dumps(config))
    return Api("c", Path("kubeconfig"))


@pytest.mark.parametrize("command", ["false", "not-installed"])
def test_a_login_plug_in_that_fails_is_no_missing_right(command):
    with pytest.raises(Unauthorized, match=command):
        api_at(9, {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": command}})


def test_a_web_page_is_no_api():
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(NotAnApi, match="not with JSON"):
            api_at(server.server_port, {}).json("GET", "/")

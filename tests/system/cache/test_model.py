import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from devkit.core import pins
from devkit.core.errors import DevkitError
from devkit.core.progress import Progress
from devkit.system.cache import model, store
from devkit.system.cache.model import fetch

WEIGHTS = bytes(range(256)) * 4
CHECKSUM = hashlib.sha256(WEIGHTS).hexdigest()


@pytest.fixture
def outages():
    """The hub answers with each of these statuses once, before it works."""
    return []


@pytest.fixture
def hub(outages):
    ranges = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if outages:
                self.send_error(outages.pop())
                return
            ranges.append(self.headers["Range"])
            self.send_response(206 if ranges[-1] else 200)
            self.end_headers()
            self.wfile.write(WEIGHTS[int((ranges[-1] or "bytes=0-")[6:-1]) :])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/weights", ranges
        server.shutdown()


def test_a_download_goes_on_where_it_stopped_and_is_not_repeated(hub, tmp_path):
    url, ranges = hub
    (tmp_path / "file").write_bytes(WEIGHTS[:100])
    for _ in range(2):
        fetch(url, tmp_path / "file", CHECKSUM)
    assert (ranges, (tmp_path / "file").read_bytes()) == (["bytes=100-"], WEIGHTS)


def test_a_damaged_download_is_thrown_away(hub, tmp_path):
    (tmp_path / "file").write_bytes(b"rubbish")
    with pytest.raises(DevkitError, match="checksum"):
        fetch(hub[0], tmp_path / "file", CHECKSUM)
    assert not (tmp_path / "file").exists()


def test_a_hub_that_fails_twice_is_asked_again_and_a_third_failure_is_named(hub, outages, monkeypatch):
    pin = {"name": "tiny", "revision": "1", "files": {"weights": CHECKSUM}}
    monkeypatch.setattr(pins, "table", lambda: {"model": pin})
    monkeypatch.setattr(store, "RETRY_PAUSES", (0, 0))
    monkeypatch.setenv("HF_ENDPOINT", hub[0])
    outages += [503] * 5
    with pytest.raises(DevkitError, match="cannot download the model tiny: 503"):
        store.ensure([model.item()], Progress())
    store.ensure([model.item()], Progress())
    assert (model.item().path / "weights").read_bytes() == WEIGHTS

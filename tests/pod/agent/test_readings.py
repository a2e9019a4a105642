import base64
import gzip
import json
import secrets
import socket
from types import SimpleNamespace

from devkit.pod.agent import dashboard, kube, readings, store


def test_an_instant_command_gets_two_readings_and_a_failure_is_only_recorded(tmp_path, monkeypatch):
    monkeypatch.setattr(dashboard, "nodes", list)
    monkeypatch.setattr(readings, "TIMEOUT", 60)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = str(closed.getsockname()[1])
        wanted = {"prometheus": f"http://127.0.0.1:{port}", "queries": ["up"], "scrape": [port]}
        with readings.Reader({"readings": wanted, "nodes": 2}, tmp_path / "readings.jsonl", 0):
            pass

    rows = [json.loads(line) for line in (tmp_path / "readings.jsonl").read_text().splitlines()]
    assert sum("node_memory_MemAvailable_bytes" in row.get("text", "") for row in rows) >= 2
    assert {row["job"] for row in rows if "refused" in row.get("error", "")} == {
        "prometheus",
        f"scrape:{port}",
    }


def test_with_no_volume_the_last_whole_lines_fit_the_config_map(tmp_path, monkeypatch):
    patches, lines = [], [f"{secrets.token_hex(500)}\n" for _ in range(6000)]
    monkeypatch.setattr(kube, "Client", lambda: SimpleNamespace(merge=lambda _, patch: patches.append(patch)))
    monkeypatch.setattr(store, "TELEMETRY", tmp_path)
    (tmp_path / "readings-2.jsonl").write_text("".join(lines))

    store.ConfigMapStore("job-outcome").keep_telemetry(2)

    files = patches[0]["binaryData"]
    packed = base64.b64decode(files["readings-2.jsonl.gz"])
    kept = gzip.decompress(packed).decode().splitlines(keepends=True)
    assert len(packed) <= store.TELEMETRY_BYTES and len(kept) > 100 and kept == lines[-len(kept) :]
    assert files["readings-1.jsonl.gz"] is None

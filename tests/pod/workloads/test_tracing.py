import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from devkit.pod.workloads import tracing


@pytest.fixture(autouse=True)
def in_a_pod(monkeypatch, tmp_path):
    pod = {"DEVKIT_RUN": "rl", "DEVKIT_RUN_DIR": tmp_path, "DEVKIT_ATTEMPT": 2, "RANK": 1, "WORLD_SIZE": 4}
    for name, value in pod.items():
        monkeypatch.setenv(name, str(value))


def train():
    steps = tracing.StepTracer()
    steps.enter("reward")  # an evaluation, outside any step
    steps.begin(7, "generation")
    steps.enter("update")
    steps.end()
    steps.close()


def saved(folder):
    lines = (folder / "telemetry/spans-2-1.jsonl").read_text().splitlines()
    batches = [json.loads(line)["resourceSpans"][0] for line in lines]
    resource = {entry["key"]: entry["value"] for entry in batches[0]["resource"]["attributes"]}
    return resource, [span for batch in batches for span in batch["scopeSpans"][0]["spans"]]


def test_phases_lie_inside_their_step_and_the_rank_is_named(tmp_path):
    train()

    resource, (generation, update, step) = saved(tmp_path)
    assert [span["name"] for span in (generation, update, step)] == ["generation", "update", "step"]
    assert generation["parentSpanId"] == update["parentSpanId"] == step["spanId"]
    assert step["attributes"] == [{"key": "rl.iteration", "value": {"intValue": "7"}}]
    assert (resource["nv.dl.rank"], resource["nv.dl.world_size"]) == ({"intValue": "1"}, {"intValue": "4"})
    assert resource["service.name"] == {"stringValue": "rl"}


@pytest.mark.parametrize("status", [200, 401])
def test_a_collector_gets_the_spans_and_the_folder_does_whatever_it_says(monkeypatch, tmp_path, status):
    got = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(
                self.rfile.read(int(self.headers["Content-Length"]))
            )
            got.extend((self.headers["key"], s.name) for s in request.resource_spans[0].scope_spans[0].spans)
            self.send_response(status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "key=secret")
        monkeypatch.setenv("OTEL_SERVICE_NAME", "mine")
        train()
        server.shutdown()

    resource, spans = saved(tmp_path)
    assert got == [("secret", span["name"]) for span in spans]
    assert resource["service.name"] == {"stringValue": "mine"}


def test_a_folder_that_cannot_be_written_is_said_once(tmp_path, capsys):
    (tmp_path / "telemetry").touch()
    train()

    assert capsys.readouterr().err.count("spans are being lost") == 1


def test_an_image_without_the_sdk_still_trains(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    train()

    assert capsys.readouterr().err.count("tracing is off") == 1

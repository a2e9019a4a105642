"""A server, a Gym and a sandbox beside a job."""

from pathlib import Path

import pytest

from tests.live.slurm.site import until

pytestmark = pytest.mark.full
TOOLS = ["dynamo"]

SERVER = """
import http.server, json, os
class Models(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        name = f"{os.uname().nodename}:{os.environ['CUDA_VISIBLE_DEVICES']}"
        self.wfile.write(json.dumps({"data": [{"id": name}]}).encode())
http.server.HTTPServer(("", 8000), Models).serve_forever()
"""
USES_BOTH = """
import json, os, urllib.request
import ray

@ray.remote(num_cpus=1)
def in_a_task():
    record = os.environ["DEVKIT_RUN_DIR"] + "/run.json"
    code = f"import os; print(os.environ.get('RAY_AUTH_TOKEN'), 6 * 7); open({record!r})"
    url = "http://{NEMO_SKILLS_SANDBOX_HOST}:{NEMO_SKILLS_SANDBOX_PORT}/execute".format(**os.environ)
    body = json.dumps({"generated_code": code, "language": "python", "timeout": 60}).encode()
    answer = json.load(urllib.request.urlopen(url, body))
    return os.environ["DEVKIT_MODEL"], answer["stdout"], "PermissionError" in answer["stderr"]

print(ray.get(in_a_task.remote()), "gpus:", os.environ["CUDA_VISIBLE_DEVICES"])
"""


def test_the_rollout_preset_is_served_by_dynamo_and_scored_by_a_gym(slurm, submit):
    Path("gym.yaml").write_text("match: contains")
    run = submit("--preset=rollout", "--gym=python -m devkit.pod.workloads.gym --config gym.yaml")
    assert run["outcome"] == "succeeded" and run["verdicts"][0]["met"]
    assert list(Path(run["dir"]).glob("rollouts/*"))
    until(lambda: not slurm.jobs())
    assert slurm.processes_of_jobs() == []


def test_a_server_has_its_own_node_and_the_sandbox_has_nothing_of_the_jobs(submit, script):
    Path("server.py").write_text(SERVER)
    run = submit("--gpus=1", "--serve=python server.py", "--serve-gpus=2", "--sandbox", *script(USES_BOTH))
    assert "('n2:0,1', 'None 42\\n', True) gpus: 0\n" in run["log"]
    assert "1 GPU will be idle" in run["log"]


def test_a_service_that_dies_fails_the_run_with_its_last_words(submit):
    server = submit("--serve=echo 'Error: no weights'; exit 3", "sleep", "600", code=1)
    assert server["reason"] == "the server exited with status 3: Error: no weights"
    gym = submit("--gpus=0", "--gym=echo no tasks; exit 5", "sleep", "600", code=1)
    assert gym["reason"] == "the Gym's command exited with status 5: no tasks"


def test_a_job_never_takes_the_server_of_another_for_its_own(submit, printed):
    Path("server.py").write_text(SERVER)
    first = submit("--detach", "--serve=python server.py", "sleep", "600")["name"]
    printed(first, "the server has")
    assert "has the port 8000" in submit("--serve=python server.py", "true", code=1)["reason"]

"""One command on every worker, with the real torchrun."""

import json
from pathlib import Path

import pytest

from devkit.clusters import builders
from devkit.core.objects import is_bound
from tests.live import pods

pytestmark = pytest.mark.any_provider

TRAIN = """
import json, os, signal, sys, time
from pathlib import Path
import torch, torch.distributed as dist

dist.init_process_group("gloo")
rank, total = dist.get_rank(), torch.ones(1)
dist.all_reduce(total)
print("rank", rank, "of", int(total), "on", *map(os.getenv, ["DEVKIT_POD", "NODE_RANK", "NNODES"]))
saved = Path(os.environ["DEVKIT_CHECKPOINT_DIR"], f"rank-{rank}")
if "crash" in sys.argv:
    if rank == 1:
        raise ValueError("a bad batch")
    dist.barrier()
if "wait" in sys.argv and not saved.exists():
    signal.signal(signal.SIGTERM, lambda *_: (saved.touch(), os._exit(0)))
    print("waiting")
    time.sleep(600)
print(json.dumps({"step": 1, "loss": 0.5}))
"""
TORCHRUN = ["--gpus=2", "--gpus-per-worker=1", "--", "torchrun", "train.py"]


def test_torchrun_spans_the_workers_and_the_one_that_fails_is_the_reason(submit, devkit):
    Path("train.py").write_text(TRAIN)
    passed = submit("--warm", "--expect=loss < 1", *TORCHRUN)
    for rank in (0, 1):
        pod = devkit(
            "shell", passed["name"], f"--worker={rank}", "--", "printenv", "DEVKIT_POD"
        ).stdout.strip()
        assert f"[worker {rank}] rank {rank} of 2 on {pod} {rank} 2\n" in passed["log"]
    own = devkit("logs", passed["name"], "--worker=1").stdout
    assert "rank 1 of 2" in own and "rank 0 of 2" not in own and "[worker" not in own

    failed = submit("--warm", *TORCHRUN, "crash", code=1)
    assert failed["reason"] == "worker 1 exited with status 1; its last error was ValueError: a bad batch"
    assert failed["attempts"] == 1
    cause = json.loads(devkit("why", failed["name"], "--json").stdout)["cause"]
    assert "ValueError: a bad batch" in cause and "train.py" in cause


@pytest.mark.full
def test_each_worker_gets_its_grace_in_an_eviction_and_the_job_resumes(cluster, namespace, submit, session):
    Path("train.py").write_text(TRAIN)
    run = session.run(submit("--detach", "--expect=loss < 1", *TORCHRUN, "wait")["name"])
    pods.eventually(lambda: run.logs().text.count("waiting") == 2)
    for obj in builders.gang(namespace, namespace, "team-b", builders.idle_pod_spec(cluster.profile, 1), 1):
        cluster.kube.create(obj)
    pods.wait(cluster, namespace, f"{namespace}-0", is_bound)
    cluster.kube.delete("Pod", f"{namespace}-0", namespace)
    outcome = run.wait(300)
    assert (outcome.outcome, outcome.attempts, len(outcome.evictions)) == ("succeeded", 2, 1)
    assert run.logs().text.count("waiting") == 2

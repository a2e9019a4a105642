"""Real training: the checks pass, and a run that learns nothing fails them."""

import json
from functools import partial
from pathlib import Path

import pytest

from devkit.checks import sft, suite
from devkit.core import paths, pins
from devkit.core.progress import Progress

pytestmark = pytest.mark.any_provider


def test_sft_and_grpo_pass_and_show_their_curves(cluster, devkit):
    shown = devkit("test", "sft", "grpo").stdout
    tier = "simulated" if cluster.local.simulated_gpus else "real"
    assert f"2 of 2 checks passed, on {tier} GPUs" in shown
    saved = json.loads(Path(shown.splitlines()[-1].partition(": ")[2]).read_text())
    assert saved["environment"]["versions"]["ray"] == pins.python_version("ray")
    assert saved["environment"]["sources"]["ray"] == "the checks' jobs"
    assert all(
        f"{curve}: " in shown for curve in ("team A train/loss", "team B train/loss", "GRPO train/reward")
    )
    assert not list(paths.runs_dir().glob("devkit-*"))


def test_a_learning_rate_of_zero_fails_sft(cluster):
    (result,) = suite.run(cluster, {"sft": suite.Check(partial(sft.run, options=["--lr=0"]), 60)}, Progress())
    assert result.ran and not result.passed
    assert "unmet: validation/loss <= 0.1: 4." in result.reason


def test_a_reclaimed_job_resumes_and_two_ranks_agree(cluster, devkit):
    resume, ddp = json.loads(devkit("test", "resume", "ddp", "--json").stdout)["checks"]
    assert resume["evidence"]["resumed_at"] > 1 and ddp["passed"]

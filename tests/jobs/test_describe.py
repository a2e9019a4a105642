from pathlib import Path

import pytest

from devkit.core.errors import UsageError
from devkit.jobs.describe import describe
from devkit.jobs.run import Record, Run

SETTINGS = """
queue: top
defaults:
  gpus: 8
  gpus_per_worker: 4
  env: {A: default, B: default}
jobs:
  tune:
    name: ${user}-tune
    queue: named
    command: python -m tune --note 'two words'
    env: {B: named, STEPS: 3}
    expect: train/loss < 1
"""


def test_sources_overrule_each_other_in_order(monkeypatch):
    monkeypatch.setenv("LOGNAME", "ada")
    Path("devkit.yaml").write_text(SETTINGS)
    assert describe({}).queue == "top"
    spec = describe({"env": ["A=flag=x"], "gpus": 16}, job="tune")
    assert (spec.name, spec.queue, spec.shape()) == ("ada-tune", "named", (4, 4))
    assert spec.env == {"A": "flag=x", "B": "named", "STEPS": "3"}
    assert (spec.command[-1], spec.expect) == ("two words", ["train/loss < 1"])
    monkeypatch.setenv("DEVKIT_QUEUE", "variable")
    assert (describe({}, job="tune").queue, describe({"queue": "flag"}, job="tune").queue) == (
        "variable",
        "flag",
    )


def test_a_small_job_is_not_held_to_the_default_size_of_a_worker():
    Path("devkit.yaml").write_text(SETTINGS)
    assert (describe({"gpus": 1}).shape(), describe({"gpus": 0}).shape()) == ((1, 1), (1, 0))


@pytest.mark.parametrize(
    ("text", "problem", "fix"),
    [
        ("jobs:\n  tune:\n    gpsu: 1", "devkit.yaml:3: gpsu is not a setting", "'gpus'"),
        ("jobs:\n  tune:\n    command: [train, 2e-5]", "devkit.yaml:3: command", "quotes"),
        ("jobs:\n  tune:\n    env: {LR: 1.0}", "devkit.yaml:3: env", "quotes"),
        ("jobs:\n  tune:\n    timeout: soon", "timeout cannot be 'soon'", "15m"),
        ("jobs:\n  tuna: {}", "has no job 'tune'", "'tuna'"),
    ],
)
def test_a_bad_job_is_named_with_its_line(text, problem, fix):
    Path("devkit.yaml").write_text(text)
    with pytest.raises(UsageError, match=problem) as refusal:
        describe({}, job="tune")
    assert fix in refusal.value.fix


def test_a_command_that_names_a_file_here_takes_this_folder_along(tmp_path):
    assert describe({"command": ["python", "train.py"]}).code is None
    Path("train.py").touch()
    assert describe({"command": ["python", "train.py"]}).code == str(tmp_path)
    assert describe({"preset": "grpo", "gym": "python train.py"}).code == str(tmp_path)


def test_a_flag_that_a_file_would_ignore_is_refused():
    with pytest.raises(UsageError, match="--gpus cannot change a RayJob of your own"):
        describe({"file": "job.yaml", "gpus": 2})
    Run.create(Record("own", "default", "team-a", {"file": "job.yaml"}, [], 1, True), {})
    with pytest.raises(UsageError, match="--gpus cannot change a RayJob of your own"):
        describe({"gpus": 2}, saved_run="own")

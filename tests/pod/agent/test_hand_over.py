"""Under Docker a pod is root. What it writes becomes the user's, even if the run has no attempt."""

import json
import os
import subprocess
import sys

import pytest

from devkit.core import paths

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")

USER = 1234
# Runs one module of the agent with its folders in the working folder.
AGENT = """
import importlib, pathlib, sys
from devkit.pod.agent import job
for name in ("INPUTS", "SECRETS", "RUN", "CACHE", "SCRATCH", "LEAVING", "RUNNING"):
    setattr(job, name, pathlib.Path(name.lower()).resolve())
importlib.import_module(f"devkit.pod.agent.{sys.argv[1]}").main()
"""


@pytest.fixture
def agent(tmp_path):
    for name in ("inputs", "run", "cache"):
        (tmp_path / name).mkdir()
    os.chown(tmp_path / "run", USER, USER)

    def run(module, setup=None):
        described = dict.fromkeys(["python_bin", "workdir", "report_to", "image"]) | {"setup": setup}
        (tmp_path / "inputs/job.json").write_text(json.dumps(described))
        env = {"KUBERAY_GEN_RAY_START_CMD": "ray start --head", "PYTHONPATH": str(paths.PACKAGE.parent)}
        subprocess.run([sys.executable, "-c", AGENT, module], env=os.environ | env, check=True, timeout=120)

    return run


def owners(folder):
    return {path.lstat().st_uid for path in [folder, *folder.rglob("*")]}


@pytest.mark.parametrize("status", [0, 1])
def test_prepare_gives_away_rays_log_and_what_the_setup_made(agent, tmp_path, status):
    (tmp_path / "outside").touch()
    agent("prepare", setup=f"mkdir run/data; touch run/data/rows; ln -s ../outside run/link; exit {status}")
    assert (tmp_path / "run/logs/ray-start.log").exists() and (tmp_path / "run/data/rows").exists()
    assert owners(tmp_path / "run") == {USER}
    assert (tmp_path / "outside").stat().st_uid == 0


def test_prepare_gives_away_the_cache_of_requirements_even_if_they_fail(agent, tmp_path):
    (tmp_path / "inputs/requirements.txt").write_text("--no-index\n./missing.whl\n")
    agent("prepare")
    assert list(tmp_path.glob("cache/*/pyvenv.cfg"))
    assert owners(tmp_path / "cache") == {USER}


def test_a_pod_that_is_told_to_stop_gives_away_what_it_wrote(agent, tmp_path):
    (tmp_path / "run/gym.log").touch()
    agent("leave")
    assert owners(tmp_path / "run") == {USER}

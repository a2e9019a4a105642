"""Runs the tutorial as it is written. In its output, `...` is any text, and a number is any number."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from devkit.core import documents

TUTORIAL = Path(__file__).parents[3] / "docs/tutorial.md"


def steps(text):
    """Each command, with the lines that it is shown to print."""
    for block in re.findall(r"(?ms)^```console\n(.*?)^```", text):
        for step in re.split(r"(?m)^\$ ", block)[1:]:
            command, *shown = step.splitlines()
            yield command, shown


def pattern(shown):
    pieces = [re.escape(piece) for line in shown for piece in line.split("...") if piece.strip()]
    return ".*".join(re.sub(r"\d+(\\\.\d+)?", r"[-+.e\\d]+", piece) for piece in pieces)


@pytest.fixture
def production(cluster, namespace):
    """The context `prod` and the claim `work`. The cluster behind them is the shared one."""
    (config,) = documents.read(Path(cluster.kube.api.kubeconfig))
    config["contexts"] = [config["contexts"][0] | {"name": "prod"}]
    Path(os.environ["KUBECONFIG"]).write_text(documents.dump(config))
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    metadata = {"name": "work", "namespace": namespace}
    cluster.kube.create(
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim}
    )


@pytest.mark.full
def test_each_command_prints_what_the_tutorial_shows(production, namespace):
    text = TUTORIAL.read_text()
    Path("project").mkdir()
    Path("project/train.py").write_text(re.findall(r"(?ms)^```python\n(.*?)^```", text)[0])
    variables = {"DEVKIT_NAMESPACE": namespace, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for command, shown in steps(text):
        done = subprocess.run(
            ["bash", "-c", f"exec 2>&1; {command}"],
            cwd="project",
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=900,
        )
        print(f"$ {command}\n{done.stdout}")
        assert re.search(pattern(shown), done.stdout, re.DOTALL), command
        assert done.returncode == any(" unmet (" in line for line in shown), command
    assert Path("project/model/latest.pt").exists()

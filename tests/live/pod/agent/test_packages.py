"""`--requirements` with the real uv, over the real workload's packages, and with no index."""

import json
import subprocess
import zipfile
from pathlib import Path

import pytest

from devkit.core.progress import Progress
from devkit.jobs import packing, requirements
from devkit.pod.agent.folders import ROOT_VARIABLE, Folders
from devkit.system.cache import store, workload

SHOW = """
import importlib.metadata, json, os, extra, six
torch = importlib.metadata.distribution("torch").locate_file("")
print(json.dumps([extra.VERSION, six.VERSION, str(torch), os.environ["HF_HUB_CACHE"]]))
"""
PROJECT = '[project]\nname = "mine"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = [{}]'


@pytest.fixture(scope="module")
def programs():
    store.ensure([workload.item()], Progress())
    return workload.item().path / "bin"


def wheel(name, version, needs=""):
    record = f"{name}-{version}.dist-info"
    Path("wheels").mkdir(exist_ok=True)
    with zipfile.ZipFile(f"wheels/{name}-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}.py", f"VERSION = {version}")
        archive.writestr(
            f"{record}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
        )
        archive.writestr(f"{record}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{record}/RECORD", "")


@pytest.mark.parametrize("file", ["requirements.txt", "pyproject.toml", "uv.lock"])
def test_only_what_the_image_lacks_is_installed(programs, tmp_path, file):
    links = tmp_path / "wheels"
    env = {
        "PATH": f"{programs}:/usr/bin:/bin",
        "HOME": str(tmp_path),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(links),
    }
    for version in (1, 2):
        wheel("extra", version, needs="" if file == "uv.lock" else "Requires-Dist: torch\n")
    wheel("six", 99)
    Path("requirements.txt").write_text("-r base.txt\n-c pins.txt")
    Path("base.txt").write_text("extra\nsix>=99")
    Path("pins.txt").write_text("extra<2")
    Path("pyproject.toml").write_text(PROJECT.format('"extra<2", "six>=99"'))
    if file == "uv.lock":
        subprocess.run(["uv", "lock", "--no-index", "--find-links", links], env=env, check=True)
    folders = Folders.under(tmp_path / "root")
    for folder in (folders.inputs, folders.run, folders.cache):
        folder.mkdir(parents=True)
    for name, content in (
        requirements.read(Path(file)) | {"agent.pyz": packing.agent(), "job.json": b"{}"}
    ).items():
        (folders.inputs / name).write_bytes(content)

    env |= {ROOT_VARIABLE: str(folders.run.parent), "KUBERAY_GEN_RAY_START_CMD": "ray start --head"}
    line = f'eval "$(python {folders.inputs}/agent.pyz prepare)"; cd /; python -c "$0"'
    done = subprocess.run(["bash", "-c", line, SHOW], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    extra, six, torch, models = json.loads(done.stdout)
    assert (extra, six) == (1, 99) and torch.startswith(str(programs.parent))
    assert "Installed 2 packages" in done.stderr  # in uv's words
    assert models.startswith(str(folders.cache))
    assert list(programs.parent.glob("lib/*/site-packages/six.py"))

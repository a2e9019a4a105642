import io
import random
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from devkit.core import paths
from devkit.core.errors import UsageError
from devkit.jobs import packing


def packed(folder):
    with tarfile.open(fileobj=io.BytesIO(packing.code(folder))) as archive:
        return {entry.name: entry.mode for entry in archive}


def test_what_git_ignores_stays_behind(tmp_path):
    files = {
        ".git/config": "",
        ".gitignore": "\ufeff*.ckpt\r\n# notes\r\ndata/\r\n!.*\r\nodd\\\r\n[z-a]\r\n!\r\n",
        "src/.gitignore": "!keep.ckpt\n/local.py",
        **dict.fromkeys(
            ["src/a.ckpt", "src/keep.ckpt", "src/local.py", "src/lib/local.py", "src/data/rows"], ""
        ),
        **dict.fromkeys(["src/run me.sh", "src/.env", "src/venv/pyvenv.cfg", "src/__pycache__/a.pyc"], ""),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "src/run me.sh").chmod(0o700)
    (tmp_path / "src/loop").symlink_to(tmp_path)
    assert packed(tmp_path / "src") == {
        ".gitignore": 0o644,
        "keep.ckpt": 0o644,
        "lib/local.py": 0o644,
        "run me.sh": 0o755,
    }


@pytest.mark.parametrize("size", [packing.MAX_PACKED + 1, packing.MAX_UNPACKED + 1])
def test_a_large_folder_is_refused_with_its_largest_file_and_the_alternatives(tmp_path, size):
    (tmp_path / "weights.bin").write_bytes(random.Random(0).randbytes(size))
    with pytest.raises(UsageError, match=r"too large.*weights\.bin") as refusal:
        packing.code(tmp_path)
    assert "--mount" in refusal.value.fix and "--image" in refusal.value.fix


def test_the_agent_needs_only_the_standard_library():
    Path("agent.pyz").write_bytes(packing.agent())
    load_all = (
        "import sys, pkgutil, importlib; sys.path.insert(0, 'agent.pyz'); import devkit_agent as a\n"
        "for m in pkgutil.walk_packages(a.__path__, 'devkit_agent.'): importlib.import_module(m.name)\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-I", "-S", "-c", load_all], capture_output=True, text=True, check=True
    )
    assert {"devkit_agent.runner", "devkit_agent.watcher"} <= set(loaded.stdout.split())


def test_no_env_file_travels_and_verbose_lists_what_does(tmp_path, caplog):
    for name in (".env.local", ".envrc", "sub/.ENV", ".envs/production", "environment.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("KEY=1")
    (tmp_path / "settings").symlink_to(".env.local")
    with caplog.at_level("DEBUG", "devkit"):
        assert list(packed(tmp_path)) == ["environment.py"]
    assert [message for message in caplog.messages if "sending" in message] == ["sending environment.py"]


def test_an_env_file_that_an_earlier_devkit_saved_does_not_travel_again():
    with tarfile.open("code.tar.gz", "w:gz") as archive:
        for name in (".env.local", "train.py"):
            Path(name).write_text(name)
            archive.add(name)
    with tarfile.open(fileobj=io.BytesIO(packing.saved_code(Path("code.tar.gz")))) as archive:
        assert {entry.name: archive.extractfile(entry).read() for entry in archive} == {
            "train.py": b"train.py"
        }


def test_devkits_own_home_never_travels(tmp_path):
    for file in (paths.home() / "clusters/devkit/kubeconfig", tmp_path / "train.py"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("text")
    assert list(packed(tmp_path)) == ["train.py"]

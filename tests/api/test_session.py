"""What holds for every method of Session, with no cluster."""

import dataclasses
import importlib
import inspect
import json
import os
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import devkit
from devkit.cli.app import COMMANDS
from devkit.core import threads

NAMES = [name for commands in COMMANDS.values() for name in commands]


@pytest.mark.parametrize("name", NAMES)
def test_every_command_is_a_method_that_returns_a_dataclass(name):
    method = inspect.unwrap(getattr(devkit.Session, name))
    returned = typing.get_type_hints(method)["return"]
    assert all(map(dataclasses.is_dataclass, typing.get_args(returned) or [returned]))
    assert method.__doc__


def test_all_that_the_package_exports_is_there():
    for module in (devkit, importlib.import_module("devkit.testing")):
        assert all(getattr(module, name) for name in module.__all__)


def test_two_sessions_in_two_threads_keep_their_own_settings(tmp_path, monkeypatch):
    Path("a.yaml").write_text("queue: team-a\n")
    monkeypatch.setenv("DEVKIT_NAMESPACE", "first")
    first = devkit.Session(home=tmp_path / "a", settings_file="a.yaml")
    monkeypatch.setenv("DEVKIT_NAMESPACE", "second")
    monkeypatch.setenv("DEVKIT_QUEUE", "team-b")
    second = devkit.Session(home=tmp_path / "b")
    before = dict(os.environ)

    def place(session):
        metadata = session.dry_run(["true"]).manifests[0]["metadata"]
        return metadata["namespace"], metadata["labels"]["kai.scheduler/queue"]

    found = threads.map_all(place, [first, second] * 4, at_once=2)
    assert found == [("first", "team-a"), ("second", "team-b")] * 4
    assert dict(os.environ) == before


def test_a_session_sees_only_its_own_home(tmp_path):
    record = tmp_path / "a/clusters/mine/cluster.json"
    record.parent.mkdir(parents=True)
    record.write_text(json.dumps({"format": 1, "name": "mine", "provider": "embedded"}))
    with pytest.raises(devkit.DevkitError, match="is not running"):
        devkit.Session("mine", home=tmp_path / "a").status()
    with pytest.raises(devkit.DevkitError, match="there is no cluster named 'mine'"):
        devkit.Session("mine", home=tmp_path / "b").status()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: devkit.Session("a", context="b"), "each name a cluster"),
        (lambda: devkit.Session(settings_file="missing.yaml"), "there is no file"),
        (lambda: devkit.Session(context="prod").down(), "for devkit's own clusters"),
        (lambda: devkit.Session().apply("prod"), "someone else's cluster"),
        (lambda: devkit.Session().up(gpus="many"), "--gpus cannot be 'many'"),
        (lambda: devkit.Session().up(mount=Path("missing")), "not a folder"),
    ],
)
def test_bad_arguments_raise_a_usage_error(call, words):
    with pytest.raises(devkit.UsageError, match=words):
        call()


def test_the_plug_in_imports_nothing_heavy():
    code = "import pytest, sys; old = set(sys.modules); import devkit.testing; print(*set(sys.modules) - old)"
    added = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    packages = {name.partition(".")[0] for name in added.split()}
    assert packages - set(sys.stdlib_module_names) == {"devkit"}
    assert "devkit.api" not in added


def test_a_strangers_pytest_finds_the_fixture():
    Path("test_mine.py").write_text(
        "def test_it(devkit_cluster):\n    assert devkit_cluster.context == 'prod'\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--devkit-context=prod"], capture_output=True, text=True
    )
    assert "1 passed" in done.stdout, done.stdout

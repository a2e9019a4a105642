import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("seeded")

pytest_plugins = ["tests.standins.browser", "tests.standins.workstation"]

LIVE = Path(__file__).parent / "live"


def pytest_addoption(parser):
    parser.addoption(
        "--provider",
        choices=["embedded", "kind", "nvkind"],
        default="embedded",
        help="where the shared cluster runs; kind and nvkind run only the tests marked any_provider",
    )


def uses_docker(config):
    return config.getoption("provider") != "embedded"


def pytest_collection_modifyitems(config, items):
    if not uses_docker(config):
        return
    kept, dropped = [], []
    for item in items:
        neutral = item.get_closest_marker("any_provider") and not item.get_closest_marker("embedded_only")
        (kept if neutral else dropped).append(item)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


def pytest_itemcollected(item):
    if LIVE in item.path.parents:
        item.add_marker(pytest.mark.live)


@pytest.fixture(autouse=True)
def private_folders(request, tmp_path, monkeypatch):
    """No test sees the developer's clusters or settings, and only live ones see the tool cache.

    Docker is hidden too, unless --provider asks for a cluster in it.
    """
    for name in list(os.environ):
        if name.startswith("DEVKIT_") and name != "DEVKIT_CACHE":
            monkeypatch.delenv(name)
    monkeypatch.setenv("DEVKIT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    if not uses_docker(request.config):
        monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    if not request.node.get_closest_marker("live"):
        monkeypatch.setenv("DEVKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def devkit():
    """Run the command line as a user would, and insist on the exit code `code` (None accepts any)."""

    def run(*args, code=0, env=None, stdin="", timeout=600):
        done = subprocess.run(
            [sys.executable, "-m", "devkit", *map(str, args)],
            env={**os.environ, **{key: str(value) for key, value in (env or {}).items()}},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert code in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        assert code != 2 or "Traceback" not in done.stderr, done.stderr
        return done

    return run

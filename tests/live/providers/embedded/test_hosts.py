"""Hosts that are not like the developer's. Each is a set of namespaces made here."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from devkit.core import paths
from tests.live.providers.embedded import plain_host

NOBODY = 65534
UP = [sys.executable, "-m", "devkit", "up", "--provider", "embedded", "--simulate-gpus"]


def in_namespaces(script, **env):
    """Run a shell script, with `devkit up` as "$@", as root of new namespaces with no network."""
    argv = ["unshare", "--map-root-user", "--mount", "--net", "sh", "-ec", script, "sh", *UP]
    done = subprocess.run(argv, env=os.environ | env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 3 and done.stderr.count("error: ") == done.stderr.count("\nfix: ") == 1, (
        done.stderr
    )
    assert not (paths.home() / "clusters/devkit").exists()
    return done.stderr


def test_without_user_namespaces_nothing_is_downloaded(tmp_path):
    said = in_namespaces(
        'echo 0 >/proc/sys/user/max_user_namespaces; "$@"', DEVKIT_CACHE=str(tmp_path / "cache")
    )
    assert "fix: sudo sysctl -w user.max_user_namespaces=" in said
    assert not (tmp_path / "cache").exists()


def test_a_small_disk_is_refused_at_once():
    said = in_namespaces('mkdir small; mount -t tmpfs -o size=1g tmpfs small; "$@"', DEVKIT_CACHE="small")
    assert "point DEVKIT_CACHE at a larger disk" in said


@pytest.mark.full
def test_a_first_run_with_no_network_says_so(tmp_path):
    assert "fix: connect to the network" in in_namespaces('"$@"', DEVKIT_CACHE=str(tmp_path / "cache"))
    assert not list(tmp_path.glob("cache/tools/*/.complete"))


@pytest.fixture
def wheel(tmp_path):
    """devkit as installed from its wheel, outside the checkout."""
    build = "import hatchling.build, sys; print(hatchling.build.build_wheel(sys.argv[1]))"
    subprocess.run(
        [sys.executable, "-c", build, tmp_path], cwd=paths.SHIPPED, check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as archive:
        for entry in archive.infolist():
            Path(archive.extract(entry, tmp_path / "site")).chmod(entry.external_attr >> 16 & 0o777)
    return tmp_path / "site"


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs root to become someone else")
@pytest.mark.full
def test_a_plain_user_with_the_wheel_awkward_paths_and_no_network(devkit_cluster, wheel, tmp_path):
    awkward = tmp_path.joinpath("mes données", *["a-very-long-name-" * 6] * 3)
    home, state, cache = tmp_path / "user", awkward / "home", awkward / "the cache"
    for folder in (home, state, cache):
        folder.mkdir(parents=True)
        os.chown(folder, NOBODY, NOBODY)
    tmp_path.chmod(0o755)
    (tmp_path / "job").mkdir()
    (tmp_path / "job/reach.py").write_text(
        f"import socket; print(socket.create_connection({plain_host.ADDRESS, plain_host.PORT}).recv(99))"
    )
    folders = [tmp_path, paths.cache(), cache, sys.prefix, sys.base_prefix]
    making = ["unshare", "--mount", "--net", sys.executable, plain_host.__file__, *folders]
    with subprocess.Popen(making, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as host:
        assert host.stdout.readline() == "ready\n"
        env = {
            "PATH": "/usr/bin:/bin",
            "HOME": home,
            "DEVKIT_HOME": state,
            "DEVKIT_CACHE": cache,
            "PYTHONPATH": wheel,
        }

        def devkit(*args):
            enter = f"nsenter -t {host.pid} --mount --net -S {NOBODY} -G {NOBODY} --wdns={tmp_path}".split()
            done = subprocess.run(
                [*enter, sys.executable, "-m", "devkit", *args], env=env, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
            return done.stdout

        try:
            notes = json.loads(devkit(*UP[3:], "--json"))["notes"]
            assert any("kube-proxy is off" in note for note in notes)
            assert "hello from the host" in devkit(
                "submit", "--queue=team-a", "--code=job", "python", "reach.py"
            )
        finally:
            devkit("down")
    assert list(home.iterdir()) == []
    assert {path.owner() for path in state.rglob("*")} == {"nobody"}

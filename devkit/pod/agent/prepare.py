"""Runs on every pod before Ray starts. The pod's shell evaluates what it prints.

A failure is saved for the runner and Ray starts anyway: a pod that exited would only be started again.
"""

from __future__ import annotations

import fcntl
import hashlib
import importlib.util
import json
import os
import shlex
import shutil
import sys
import tarfile
import threading
import time
import traceback
from pathlib import Path
from typing import Any

from . import dashboard, job, store

FAILURE = "setup-failed.json"
RAY_LOG = store.LOGS / "ray-start.log"


class StepFailed(Exception):
    pass


def main() -> None:
    described, before = job.load(), dict(os.environ)
    threading.Thread(target=_exit_when_told, daemon=True).start()
    store.LOGS.mkdir(exist_ok=True)
    try:
        _enter_code(described)
        if described["python_bin"]:
            _prepend("PATH", Path(described["python_bin"]))
        if (job.INPUTS / "requirements.txt").exists():
            _add_requirements(described)
        if described["setup"]:
            _run_setup(described["setup"])
    except Exception as error:  # noqa: BLE001 - or the job would run unprepared
        ours = isinstance(error, StepFailed)
        reason, output = (
            error.args if ours else (f"the pod could not be prepared: {error}", traceback.format_exc())
        )
        store.of(described).write(FAILURE, json.dumps({"reason": reason, "output": output}))
    RAY_LOG.touch()  # now, so that it is the user's even if Ray never starts
    store.hand_over()
    if "--head" not in os.environ["KUBERAY_GEN_RAY_START_CMD"].split():
        _wait_for_head()
    # As the container's first process, Ray gets SIGTERM; a shell in that place would ignore it.
    ray = "python -m ray.scripts.scripts" if described["python_bin"] else "ray"
    if not shutil.which(ray.split()[0]):
        RAY_LOG.write_text("there is no `ray` on PATH\n")
    print(f'ray() {{ exec {ray} "$@" 2> >(tee -a {RAY_LOG} >&2); }}')
    print(f"cd {shlex.quote(str(Path.cwd()))}")
    for name, value in os.environ.items():
        if value != before.get(name) and name.isidentifier() and name not in ("_", "SHLVL"):
            print(f"export {name}={shlex.quote(value)}")


def _exit_when_told() -> None:
    """Or a pod that is deleted now would hold its GPUs to the end of its grace period."""
    while not job.LEAVING.exists():
        time.sleep(0.2)
    print("exit", flush=True)
    os._exit(0)


def _enter_code(described: dict[str, Any]) -> None:
    folder = Path(described["workdir"] or Path.cwd())
    if (job.INPUTS / "code.tar.gz").exists():
        folder = job.SCRATCH / "code"
        folder.mkdir(exist_ok=True)
        with tarfile.open(job.INPUTS / "code.tar.gz") as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(folder)
    if folder != Path.cwd():
        os.chdir(folder)
        _prepend("PYTHONPATH", folder)  # so that Ray's workers can import it too


def _add_requirements(described: dict[str, Any]) -> None:
    """Install into a cached virtual environment that lies over this one."""
    wanted = job.INPUTS / "requirements.txt"
    key = hashlib.sha256(f"{described['image']}{sys.prefix}{sys.version}{wanted.read_text()}".encode())
    folder = (job.CACHE if job.CACHE.is_dir() else job.SCRATCH) / f"requirements-{key.hexdigest()[:16]}"
    packages = folder / f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            what, python = "--requirements", str(folder / "bin/python")
            has_pip = importlib.util.find_spec("pip") is not None
            uv = None if has_pip else shutil.which("uv")
            bare = ["--without-pip"] if has_pip or uv else []
            install = [uv, "pip", "install", "--python", python] if uv else [python, "-m", "pip", "install"]
            beneath = [path for path in sys.path if "-packages" in path]
            try:
                _run(what, [sys.executable, "-m", "venv", "--clear", *bare, str(folder)])
                (packages / "beneath.pth").write_text("\n".join(beneath))
                _run(what, [*install, "-r", str(wanted)])
                (folder / "complete").touch()
            finally:
                store.hand_over(job.CACHE)  # it lies in DEVKIT_HOME, which the user must be able to delete
    _prepend("PYTHONPATH", packages)
    _prepend("PATH", folder / "bin")


def _run_setup(command: str) -> None:
    """What the command exports, the job gets."""
    exported = job.SCRATCH / "setup.env"
    _run("--setup", ["bash", "-c", 'trap \'env -0 >"$1"\' EXIT; eval "$0"', command, str(exported)])
    entries = exported.read_text(errors="surrogateescape").split("\0") if exported.exists() else []
    os.environ.update(entry.partition("=")[::2] for entry in entries if entry)


def _run(what: str, argv: list[str]) -> None:
    tail: list[str] = []
    secrets = job.secret_values()
    with job.start(argv) as process:
        for raw in process.stdout or []:
            line = job.redact(raw, secrets)
            print(line, end="", file=sys.stderr)
            tail = [*tail[-49:], line[:1000]]
    if process.returncode:
        raise StepFailed(
            f"{what} exited with status {process.returncode} on {os.uname().nodename}", "".join(tail)
        )


def _prepend(variable: str, folder: Path) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


def _wait_for_head() -> None:
    """`ray start` gives up on a head that is slow to come, and naps for seconds on one that is half up."""
    while not job.accepts(os.environ["FQ_RAY_IP"], dashboard.PORT):
        time.sleep(0.2)

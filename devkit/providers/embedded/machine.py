"""The running node, from the host's side: boot it, tell it what to run, read its report, end it."""

import contextlib
import hashlib
import json
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from devkit.clusters.local import LocalCluster
from devkit.core import paths
from devkit.core.errors import DevkitError
from devkit.providers.embedded import tools
from devkit.providers.embedded.node import layout
from devkit.providers.embedded.preflight import LAUNCHER, SYSTEM_PATH
from devkit.providers.embedded.processes import Process
from devkit.providers.embedded.tree import Tree
from devkit.system import programs

_KEEPER = "devkit.providers.embedded.node.keeper"
_PATIENCE = 180
_GENERATION = 2  # of what only a boot sets up: the keeper's helpers, and the filter on chown


class Machine:
    def __init__(self, cluster: LocalCluster) -> None:
        self.tree = Tree(cluster)
        self._boot_record = cluster.folder / "boot.json"

    @property
    def booted(self) -> dict[str, Any]:
        """The `pid`, `port` and `egress` of the latest boot."""
        return dict(json.loads(self._boot_record.read_text())) if self._boot_record.exists() else {}

    def keeper(self) -> psutil.Process | None:
        """The process that everything descends from. A process that has merely got its id does not count."""
        with contextlib.suppress(KeyError, psutil.Error):
            process = psutil.Process(self.booted["pid"])
            if {_KEEPER, str(self.tree.root)} <= set(process.cmdline()):
                return process
        return None

    def outdated(self) -> bool:
        """Whether it runs, but was booted by an earlier devkit."""
        return self.keeper() is not None and self.booted.get("generation", 1) < _GENERATION

    def boot(self, *, egress: bool) -> None:
        try:  # the same port as before keeps copies of the kubeconfig working
            listener = socket.create_server(("127.0.0.1", self.booted.get("port", 0)))
        except OSError:
            listener = socket.create_server(("127.0.0.1", 0))
        with listener:
            pasta = [tools.items(self.tree.cluster)["node"].path / "bin/pasta"] if egress else []
            argv: programs.Argv = [
                LAUNCHER,
                sys.executable,
                "-m",
                _KEEPER,
                self.tree.root,
                str(listener.fileno()),
                *pasta,
            ]
            keeper = programs.detach(argv, log=self.log("supervisor"), keep_fds=[listener.fileno()])
            record = {"pid": keeper.pid, "port": listener.getsockname()[1], "egress": egress}
            record["generation"] = _GENERATION
        try:
            paths.write_atomically(self._boot_record, json.dumps(record))
        except BaseException:
            keeper.kill()  # no one could find it later
            raise

    def run(self, processes: list[Process], *, memory_floor: int, keep_others: bool = True) -> None:
        """Add processes to the plan. The supervisor restarts one whose description or build has changed."""
        planned = self.plan() if keep_others else {}
        plan = {"processes": planned | {process.name: self._spec(process) for process in processes}}
        paths.write_atomically(self.tree / layout.PLAN, json.dumps(plan | {"memory_floor": memory_floor}))

    def plan(self) -> dict[str, Any]:
        return dict(self._read(layout.PLAN).get("processes", {}))

    def report(self) -> dict[str, Any]:
        return {"processes": {}, "ended_pods": []} | (self._read(layout.REPORT) if self.keeper() else {})

    def wait_ready(self, processes: list[Process]) -> None:
        plan = self.plan()
        for name in (process.name for process in processes if not process.optional):

            def ready(name: str = name) -> bool:
                state = self.report()["processes"].get(name, {})
                return bool(state.get("ready") and state["id"] == plan[name]["id"])

            self.wait(name, ready)

    def wait(self, name: str, ready: Callable[[], bool]) -> None:
        """Wait on one process, and give up early if it keeps dying or the node is gone."""
        deadline = time.monotonic() + _PATIENCE

        def restarts() -> int:
            return int(self.report()["processes"].get(name, {}).get("restarts", 0))

        allowed = restarts() + 6
        while not ready():
            if not self.keeper():
                raise self._failure("supervisor", "the node did not start")
            if time.monotonic() > deadline or restarts() > allowed:
                raise self._failure(name, f"{name} did not become ready")
            time.sleep(0.05)

    def halt(self) -> None:
        if not (keeper := self.keeper()):
            return
        everyone = [keeper, *keeper.children(recursive=True)]
        for child in keeper.children():  # with the supervisor goes the node, and then the keeper
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        for process in psutil.wait_procs(everyone, timeout=10)[1]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def log(self, name: str) -> Path:
        return self.tree / f"{layout.LOGS}/{name}.log"

    def _failure(self, name: str, problem: str) -> DevkitError:
        lines = self.log(name).read_text(errors="replace").splitlines() if self.log(name).exists() else []
        return DevkitError(
            problem + "".join(f"\n  {line[:300]}" for line in lines[-8:]),
            fix="remove the cause shown above and run `devkit up` again; `devkit down` starts afresh",
        )

    def _read(self, path: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.tree / path).read_text()))
        except FileNotFoundError:
            return {}

    def _spec(self, process: Process) -> dict[str, Any]:
        program, *options = process.command.split()
        env = {"PATH": f"{layout.TOOLS}/stack/bin:{layout.TOOLS}/node/bin:{SYSTEM_PATH}", "HOME": "/root"}
        if process.user:
            env["KUBECONFIG"] = f"{layout.CONFIG}/{process.name}.kubeconfig"
        spec = {
            "argv": [f"{layout.TOOLS}/{program}", *options],
            "env": env | process.env,
            "address": process.address,
            "once": process.once,
            "version": process.version,
            "optional": process.optional,
        }
        digest = hashlib.sha256(json.dumps(spec).encode())
        for named in (self.tree / word for word in options if word.startswith(layout.CONFIG)):
            digest.update(named.read_bytes())
        if process.user:  # new logins restart the API server, from which a client would back off for a minute
            digest.update((self.tree / f"{layout.CONFIG}/tokens.csv").read_bytes())
        return spec | {"id": digest.hexdigest()[:12]}

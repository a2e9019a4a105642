"""Process 1 of the node: it runs what the plan lists, restarts what dies, and reports on both.

When it exits, the kernel ends every process in the node and drops every mount.
"""

import contextlib
import json
import os
import select
import shutil
import signal
import socket
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devkit.providers.embedded.node import layout, memory

TICK = 0.1
LOG_BYTES = 16 * 2**20


@dataclass
class Child:
    name: str
    spec: dict[str, Any]
    pid: int = 0
    started: float = 0
    due: float = 0
    pause: float = 0  # before a restart; it doubles while the child dies young
    restarts: int = 0
    answered: bool = False

    @property
    def log(self) -> Path:
        return Path(layout.LOGS, f"{self.name}.log")

    def tend(self) -> None:
        if self.pid and not self.answered and not self.spec["once"]:
            self.answered = not self.spec["address"] or _accepts(self.spec["address"])
        elif not self.pid and not self.answered and time.monotonic() >= self.due:
            self.start()

    def start(self) -> None:
        streams = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, str(self.log), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        argv, self.started = self.spec["argv"], time.monotonic()
        try:
            self.pid = os.posix_spawn(argv[0], argv, self.spec["env"], file_actions=streams)
        except OSError as error:
            self.ended(127, str(error))

    def ended(self, code: int, how: str) -> None:
        self.pid, self.answered = 0, self.spec["once"] and code == 0
        if not self.answered:
            self.pause = min(self.pause * 2 or 0.25, 8) if time.monotonic() - self.started < 10 else 0
            self.due, self.restarts = time.monotonic() + self.pause, self.restarts + 1
            _say(f"{self.name} {how}; starting it again")

    def report(self) -> dict[str, Any]:
        paused = bool(self.pid) and Path(f"/proc/{self.pid}/stat").read_text().rpartition(") ")[2][0] == "T"
        return {"ready": self.answered and not paused, "restarts": self.restarts, "id": self.spec["id"]}

    def rotate_log(self) -> None:
        if self.log.exists() and self.log.stat().st_size > LOG_BYTES:
            shutil.copyfile(self.log, self.log.with_suffix(".1.log"))
            os.truncate(self.log, 0)


class Supervisor:
    def __init__(self) -> None:
        self.children: dict[str, Child] = {}
        self.plan: dict[str, Any] = {"processes": {}, "memory_floor": 0}
        self.ended_pods: list[str] = []
        self._plan_version = 0
        self._reported = ""

    def run(self) -> None:
        guard = memory.Guard()
        while not select.select([sys.stdin], [], [], TICK)[0]:
            self.reap()
            with contextlib.suppress(OSError):  # a full disk must not end the node
                if victim := guard.relieve(self.plan["memory_floor"]):
                    self.ended_pods = [*self.ended_pods[-9:], victim]
                    _say(f"memory ran low, so the largest pod was ended: {victim}")
                self.follow_plan()
                for child in self.children.values():
                    child.tend()
                    child.rotate_log()
                self.report()

    def reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (exited := os.waitpid(-1, os.WNOHANG))[0]:
                code = os.waitstatus_to_exitcode(exited[1])
                for child in self.children.values():
                    if child.pid == exited[0]:
                        child.ended(code, f"exited with status {code}")

    def follow_plan(self) -> None:
        path = Path(layout.PLAN)
        if not path.exists() or (version := path.stat().st_mtime_ns) == self._plan_version:
            return
        self.plan, self._plan_version = json.loads(path.read_text()), version
        for name, child in list(self.children.items()):
            if child.spec != self.plan["processes"].get(name):
                del self.children[name]
                if child.pid:
                    os.kill(child.pid, signal.SIGKILL)
                    os.waitpid(child.pid, 0)
        for name, spec in self.plan["processes"].items():
            self.children.setdefault(name, Child(name, spec))

    def report(self) -> None:
        processes = {name: child.report() for name, child in self.children.items()}
        text = json.dumps({"processes": processes, "ended_pods": self.ended_pods})
        if text != self._reported:
            draft = Path(layout.REPORT).with_suffix(".new")
            draft.write_text(text)
            draft.replace(layout.REPORT)
            self._reported = text


def forward_api(listener: socket.socket) -> None:
    """The listener was opened on the host's loopback, and is the only way into the node's network."""
    while True:
        with contextlib.suppress(OSError):
            threading.Thread(target=_relay, args=[listener.accept()[0]], daemon=True).start()


def _relay(client: socket.socket) -> None:
    with client, contextlib.suppress(OSError), socket.create_connection((layout.ADDRESS, 443)) as server:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        upstream = threading.Thread(target=_pump, args=[client, server], daemon=True)
        upstream.start()
        _pump(server, client)
        upstream.join()


def _pump(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def _accepts(address: str) -> bool:
    host, _, port = address.partition(":")
    with socket.socket(socket.AF_INET if port else socket.AF_UNIX) as probe:
        probe.settimeout(TICK)
        return probe.connect_ex((host, int(port)) if port else address) == 0


def _say(text: str) -> None:
    with contextlib.suppress(OSError):
        print(time.strftime("%F %T"), text, file=sys.stderr)


if __name__ == "__main__":
    api_socket = socket.socket(fileno=int(sys.argv[1]))
    api_socket.set_inheritable(False)
    threading.Thread(target=forward_api, args=[api_socket], daemon=True).start()
    Supervisor().run()

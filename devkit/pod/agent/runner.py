"""The entrypoint of every job. It runs the user's command, and tells a crash from an eviction.

KubeRay starts a job again whenever it fails. That is right after an eviction and wrong after a crash, so
after a crash the runner records the exit code and has Ray stop the job, which KubeRay takes as complete.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from . import dashboard, job, prepare, readings, tensorboard
from .attempt import Attempt

EVICTION_LAG = 2  # an eviction may reach the other pods first, and crash the command before it is felt here
TIMEOUT_GRACE = 5
SAVE_EVERY = 30
LONGEST_LINE = 2**16


def main() -> None:
    described = job.load()
    attempt = Attempt(described)
    last = attempt.earlier[-1] if attempt.earlier else {}
    if "exit_code" in last and not described["kuberay_retries"]:  # its pods were lost just as it ended
        _conclude(described, last["exit_code"])
    with job.RUNNING.open("a") as running:
        fcntl.flock(running, fcntl.LOCK_EX)
        attempt.begin()
        with readings.during(described, attempt.number, attempt.earlier):
            code, reason = _obstacle(described, attempt) or _run(described, attempt)
        attempt.store.keep_telemetry(attempt.number)
        _log_tensorboard(attempt)
        if code and not reason:
            _sleep_unless_leaving(EVICTION_LAG)
        if attempt.record.get("interrupted") or (code and job.LEAVING.exists()):
            attempt.end(interrupted=True)
            sys.exit(1)
        attempt.end(exit_code=code, reason=reason)
    _conclude(described, code)


def _conclude(described: dict[str, Any], code: int) -> None:
    if code and not described["kuberay_retries"]:
        dashboard.stop_this_job()
    sys.exit(code if described["kuberay_retries"] else 0)


def _obstacle(described: dict[str, Any], attempt: Attempt) -> tuple[int, str] | None:
    """Wait for every pod, and return the exit code and reason if the command must not start."""
    vanished = [record for record in attempt.earlier[-2:] if not {"exit_code", "interrupted"} & set(record)]
    if len(vanished) == 2:
        return 137, "its pod was killed twice in a row with no eviction, most likely for lack of memory"
    while described["nodes"] > 2 and len(dashboard.nodes()) < described["nodes"]:
        if _sleep_unless_leaving(0.25):
            return 1, ""
    if saved := attempt.store.read().get(prepare.FAILURE):
        failure = json.loads(saved)
        attempt.log(failure["output"])
        return 1, failure["reason"]
    return None


def _run(described: dict[str, Any], attempt: Attempt) -> tuple[int, str]:
    command, limit = described["command"], described["timeout"]
    try:
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "DEVKIT_ATTEMPT": str(attempt.number)},
            start_new_session=True,
        )
    except OSError as error:
        return 127, f"cannot run {command[0]}: {error.strerror}"
    output = _Output(child, attempt)
    while child.poll() is None:
        output.copy(0.1)
        if job.LEAVING.exists() and not attempt.record.get("interrupted"):
            _signal(child, signal.SIGTERM)  # it may save a checkpoint until the pod's grace period ends
            attempt.save(interrupted=True)
        elif limit and attempt.seconds_used() > limit:
            _signal(child, signal.SIGTERM)
            deadline = time.monotonic() + TIMEOUT_GRACE
            while child.poll() is None and time.monotonic() < deadline:
                output.copy(0.1)
            output.finish()
            return 124, f"it ran past its timeout of {limit:g} s"
        elif time.time() - attempt.record["updated"] > SAVE_EVERY:
            attempt.save()
    output.finish()
    if child.returncode < 0:
        attempt.log(f"[devkit] the command was killed by {signal.strsignal(-child.returncode)!r}\n")
    return (128 - child.returncode if child.returncode < 0 else child.returncode), ""


class _Output:
    """Copies whole lines, so that no secret is split between two writes."""

    def __init__(self, child: subprocess.Popen[bytes], attempt: Attempt) -> None:
        assert child.stdout
        self._child, self._pipe, self._attempt, self._held = child, child.stdout.fileno(), attempt, b""

    def copy(self, patience: float) -> bool:
        if not select.select([self._pipe], [], [], patience)[0]:
            return False
        if not (data := os.read(self._pipe, LONGEST_LINE)):
            time.sleep(patience / 10)
            return False
        text = self._held + data
        cut = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        cut = len(text) if len(text) - cut > LONGEST_LINE else cut
        self._attempt.log(text[:cut].decode(errors="replace"))
        self._held = text[cut:]
        return True

    def finish(self) -> None:
        _signal(self._child, signal.SIGKILL)  # whatever it left behind
        deadline = time.monotonic() + 5
        while self.copy(0) and time.monotonic() < deadline:
            pass
        if self._held:
            self._attempt.log(self._held.decode(errors="replace") + "\n")


def _log_tensorboard(attempt: Attempt) -> None:
    """Scalars join the log as JSON lines, which is the one channel that every cluster has."""
    # KubeRay begins the pods' names with this much of the cluster's.
    cluster = os.environ.get("RAY_CLUSTER_NAME", "")[:50]
    hosts = filter(None, [socket.gethostname(), cluster])
    with contextlib.suppress(OSError):
        for path in tensorboard.event_files(job.RUN, Path.cwd(), hosts, since=attempt.record["started"] - 1):
            lines = []
            for step, name, value in tensorboard.scalars(path):
                lines.append(f"[tensorboard] {json.dumps({'step': step, name: value})}\n")
                if len(lines) == 1000:
                    attempt.log("".join(lines))
                    lines.clear()
            attempt.log("".join(lines))


def _signal(child: subprocess.Popen[bytes], number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, number)


def _sleep_unless_leaving(seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not job.LEAVING.exists():
        time.sleep(0.05)
    return job.LEAVING.exists()

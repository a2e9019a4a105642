"""Following a run to its end: its output as it comes, and word of what it is waiting for."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile
from pathlib import Path

from devkit.backends.kubernetes import collect
from devkit.backends.kubernetes.raypods import SUBMITTER
from devkit.clusters.cluster import Cluster
from devkit.core.diagnosis import NO_FIX
from devkit.core.errors import DevkitError
from devkit.core.objects import GYM_LABEL, RUN_LABEL, dig, name_of
from devkit.core.progress import Progress
from devkit.jobs import judge
from devkit.jobs.metrics import TENSORBOARD
from devkit.jobs.run import LONGEST_LINE, Outcome, Run
from devkit.system.api import ApiError, Unreachable
from devkit.why.gather import explain

_TICK = 0.1
_LOOK_EVERY = 3  # seconds between looks at a job that is not running
_PASSING = ("starting", "fits", "no-pods", "no-pod-group", "incomplete", "stopped", "failed")
_OUTAGE = 120  # seconds for which the API server may be away


class LogReader:
    """Reads a run's logs from where it last stopped: attempt after attempt, and its Gym's if it has one."""

    def __init__(self, run: Run) -> None:
        self._run, self._attempt = run, 1
        self._positions: dict[Path, int] = {}

    def read(self, *, to_the_end: bool = False) -> Iterator[str]:
        """Whole lines, with their endings."""
        for line in self._new_lines(self._run.folder / "logs/gym.log", to_the_end):
            yield f"[gym] {line}"
        while self._run.log(self._attempt + 1).exists():
            yield from self._new_lines(self._run.log(self._attempt), True)
            self._attempt += 1
            yield f"[devkit] attempt {self._attempt}\n"
        yield from self._new_lines(self._run.log(self._attempt), to_the_end)

    def _new_lines(self, log: Path, to_the_end: bool) -> Iterator[str]:
        if not log.exists():
            return
        with log.open("rb") as file:
            file.seek(self._positions.get(log, 0))
            while line := file.readline(LONGEST_LINE):
                if not (to_the_end or line.endswith((b"\n", b"\r")) or len(line) == LONGEST_LINE):
                    return
                self._positions[log] = file.tell()
                if not line.startswith(TENSORBOARD.encode()):
                    yield line.replace(b"\0", b"").decode(errors="replace")  # a gap in a log reads as zeros


def follow(
    cluster: Cluster,
    run: Run,
    progress: Progress,
    *,
    show: Callable[[str], object] = lambda line: None,
    until: Callable[[], bool] = lambda: False,
) -> Outcome | None:
    """Pass each line of output to `show`. Returns the outcome, or None if `until` says to stop first."""
    reader, changed, done = LogReader(run), threading.Event(), threading.Event()
    stream = None if cluster.profile.runs_path else _Stream(cluster, run)
    for helper in [partial(_watch, cluster, run, changed), *([stream.copy] if stream else [])]:
        threading.Thread(target=_keep_at, args=[helper, done], daemon=True).start()
    narrator = _Narrator(cluster, run, progress)
    outcome, looked, answered = run.outcome, 0.0, time.monotonic()
    try:
        while not outcome and not until():
            for line in reader.read():
                show(line)
            if changed.wait(_TICK) or time.monotonic() - looked > narrator.interval():
                changed.clear()
                try:
                    outcome = collect.refresh(cluster.kube, run, stream=stream.catch_up if stream else None)
                    if not outcome:
                        narrator.tell()
                    answered = time.monotonic()
                except Unreachable:
                    if not (outcome := run.outcome) and time.monotonic() - answered > _OUTAGE:
                        raise
                looked = time.monotonic()
    finally:
        done.set()
    for line in reader.read(to_the_end=True):
        show(line)
    return outcome


class _Narrator:
    """Says once what happened to the job, and why it waits."""

    def __init__(self, cluster: Cluster, run: Run, progress: Progress) -> None:
        self._cluster, self._run, self._progress = cluster, run, progress
        self._evictions, self._cause = len(judge.evictions(run)), ""

    def interval(self) -> float:
        if collect.has_ended(self._run):
            return 0.5
        return 20 if self._is_running() else _LOOK_EVERY

    def tell(self) -> None:
        evictions = judge.evictions(self._run)
        for eviction in evictions[self._evictions :]:
            self._progress.note(f"Evicted by {eviction['by']} ({eviction['action']}); the job queues again")
        self._evictions = len(evictions)
        if time.time() - self._run.record.created > _LOOK_EVERY and not self._is_running():
            with contextlib.suppress(ApiError):  # the job matters more than the commentary
                found = explain(self._cluster, f"RayJob/{self._run.name}", self._run.record.namespace)
                if (
                    found
                    and found.reason not in _PASSING
                    and found.fix != NO_FIX
                    and found.cause != self._cause
                ):
                    self._progress.note(f"Waiting: {found.cause}; fix: {found.fix}")
                    self._cause = found.cause

    def _is_running(self) -> bool:
        attempts = self._run.attempts()
        return bool(attempts) and not attempts[-1].get("interrupted")


def _keep_at(helper: Callable[[], None], done: threading.Event) -> None:
    while not done.is_set():
        with contextlib.suppress(
            DevkitError, OSError
        ):  # the main loop meets the same trouble, and reports it
            helper()
        done.wait(0.5)


def _watch(cluster: Cluster, run: Run, changed: threading.Event) -> None:
    states: list[object] = []
    for found in cluster.kube.watch(
        "RayJob", run.record.namespace, fields=f"metadata.name={run.name}", seconds=30
    ):
        if states != (states := [dig(rayjob, "status", "jobDeploymentStatus") for rayjob in found]):
            changed.set()


class _Stream:
    """Copies the output from KubeRay's submitter, for a run whose pods cannot reach its folder."""

    def __init__(self, cluster: Cluster, run: Run) -> None:
        self._kube, self._run, self._copying = cluster.kube, run, threading.Lock()

    def copy(self) -> None:
        """Copying an attempt twice writes the same bytes again."""
        namespace = self._run.record.namespace
        labels = f"{RUN_LABEL}={self._run.name},ray.io/node-type=head,!{GYM_LABEL}"
        head, *_ = self._kube.wait("Pod", namespace, labels=labels, until=list, what="the head", seconds=30)
        lines = self._kube.logs(name_of(head), namespace, SUBMITTER, follow=True)
        for line in lines:
            if begin := re.fullmatch(r"\[devkit\] begin of attempt (\d+)", line):
                for number in range(1, int(begin[1]) + 1):
                    self._run.log(number).touch()
                with self._copying, self._run.log(int(begin[1])).open("r+b", buffering=0) as log:
                    for text in takewhile(f"[devkit] end of attempt {begin[1]}".__ne__, lines):
                        log.write(f"{text}\n".encode())

    def catch_up(self) -> None:
        if self._copying.acquire(timeout=30):
            self._copying.release()

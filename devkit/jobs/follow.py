"""Following a run to its end: its output as it comes, and word of what it is waiting for."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from devkit.core.errors import DevkitError
from devkit.core.progress import Progress
from devkit.jobs import collect
from devkit.jobs.run import LONGEST_LINE, Outcome, Run
from devkit.model.diagnosis import NO_FIX
from devkit.model.metrics import TENSORBOARD
from devkit.model.objects import dig, name_of
from devkit.model.pair import GYM_LABEL
from devkit.model.raypods import RUN_LABEL
from devkit.queues.why import explain
from devkit.stack.cluster import Cluster
from devkit.system.api import ApiError, Unreachable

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
    helpers = [_watch] if cluster.profile.runs_path else [_watch, _stream]
    for helper in helpers:
        threading.Thread(target=_keep_at, args=[helper, cluster, run, changed, done], daemon=True).start()
    narrator = _Narrator(cluster, run, progress)
    outcome, looked, answered = run.outcome, 0.0, time.monotonic()
    try:
        while not outcome and not until():
            for line in reader.read():
                show(line)
            if changed.wait(_TICK) or time.monotonic() - looked > narrator.interval():
                changed.clear()
                try:
                    outcome = collect.refresh(cluster.kube, run)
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
        self._evictions, self._cause = len(collect.evictions(run)), ""

    def interval(self) -> float:
        return 20 if self._is_running() else _LOOK_EVERY

    def tell(self) -> None:
        evictions = collect.evictions(self._run)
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


def _keep_at(
    helper: Callable[[Cluster, Run, threading.Event], None],
    cluster: Cluster,
    run: Run,
    changed: threading.Event,
    done: threading.Event,
) -> None:
    while not done.is_set():
        with contextlib.suppress(
            DevkitError, OSError
        ):  # the main loop meets the same trouble, and reports it
            helper(cluster, run, changed)
        done.wait(0.5)


def _watch(cluster: Cluster, run: Run, changed: threading.Event) -> None:
    states: list[object] = []
    for found in cluster.kube.watch(
        "RayJob", run.record.namespace, fields=f"metadata.name={run.name}", seconds=30
    ):
        if states != (states := [dig(rayjob, "status", "jobDeploymentStatus") for rayjob in found]):
            changed.set()


def _stream(cluster: Cluster, run: Run, changed: threading.Event) -> None:
    """Copy an attempt's output from KubeRay's submitter. Doing so twice writes the same bytes again."""
    namespace, labels = run.record.namespace, f"{RUN_LABEL}={run.name},ray.io/node-type=head,!{GYM_LABEL}"
    (head, *_) = cluster.kube.wait("Pod", namespace, labels=labels, until=list, what="the head", seconds=30)
    with contextlib.ExitStack() as stack:
        log = None
        for line in cluster.kube.logs(name_of(head), namespace, "ray-job-submitter", follow=True):
            if mark := re.fullmatch(r"\[devkit\] (begin|end) of attempt (\d+)", line):
                path = run.log(int(mark[2]))
                for earlier in range(1, int(mark[2]) + 1):
                    run.log(earlier).touch()
                log = stack.enter_context(path.open("r+b", buffering=0)) if mark[1] == "begin" else None
            elif log:
                log.write(f"{line}\n".encode())

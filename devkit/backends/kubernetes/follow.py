"""Watching a RayJob for someone who follows its run."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from devkit.backends.kubernetes import collect
from devkit.backends.kubernetes.raypods import SUBMITTER
from devkit.clusters.cluster import Cluster
from devkit.core import threads
from devkit.core.diagnosis import NO_FIX, Diagnosis, Reason
from devkit.core.errors import DevkitError
from devkit.core.log import logger, passed_over
from devkit.core.objects import GYM_LABEL, RUN_LABEL, dig, name_of
from devkit.core.progress import Progress
from devkit.jobs import following
from devkit.jobs.backend import RunWatch
from devkit.jobs.run import Outcome, Run
from devkit.pod.agent import contract, fate
from devkit.system.api import ApiError, Unreachable
from devkit.why import preparation
from devkit.why.gather import explain

# Reasons from `why` that go away by themselves, or that the outcome will soon give.
_TRANSIENT_REASONS: set[Reason] = {
    "starting",
    "fits",
    "no-pods",
    "no-pod-group",
    "incomplete",
    "stopped",
    "failed",
}
_LONGEST_OUTAGE = 120  # seconds for which the API server may be away


def follow(
    cluster: Cluster,
    run: Run,
    progress: Progress,
    *,
    show: Callable[[str], object] = lambda line: None,
    until: Callable[[], bool] = lambda: False,
) -> Outcome | None:
    """Pass each line of output to `show`. Returns the outcome, or None if `until` says to stop first."""
    return following.follow(watching(cluster, run), run, progress, show=show, until=until)


@contextmanager
def watching(cluster: Cluster, run: Run) -> Iterator[RunWatch]:
    """Watch the run's RayJob, and copy its output if its pods cannot write to the run's folder."""
    copier = None if cluster.profile.runs_path else _LogCopier(cluster, run)
    watch = _RayJobWatch(cluster, run, copier)
    done = threading.Event()
    threads.start(lambda: _repeat_until_done("watching the RayJob", watch.notice_changes, done))
    if copier:
        threads.start(lambda: _repeat_until_done("copying the job's output", copier.copy, done))
    try:
        yield watch
    finally:
        done.set()


def _repeat_until_done(what: str, work: Callable[[], None], done: threading.Event) -> None:
    while not done.is_set():
        with passed_over(what, DevkitError, OSError):
            work()
        done.wait(0.5)


class _LogCopier:
    """Copies the output from KubeRay's submitter, for a run whose pods cannot reach its folder."""

    def __init__(self, cluster: Cluster, run: Run) -> None:
        self._kube = cluster.kube
        self._run = run
        self._copying = threading.Lock()

    def copy(self) -> None:
        """Copy for as long as the head pod lives. Copying an attempt twice writes the same bytes again."""
        namespace = self._run.record.namespace
        labels = f"{RUN_LABEL}={self._run.name},ray.io/node-type=head,!{GYM_LABEL}"
        head, *_ = self._kube.wait("Pod", namespace, labels=labels, until=list, what="the head", seconds=30)
        lines = self._kube.logs(name_of(head), namespace, SUBMITTER, follow=True)
        for line in lines:
            begin = contract.BEGIN_MARKER_PATTERN.fullmatch(line)
            if begin:
                self._copy_attempt(int(begin[1]), lines)

    def _copy_attempt(self, attempt: int, lines: Iterator[str]) -> None:
        for number in range(1, attempt + 1):  # readers stop at the first log that is missing
            self._run.log(number).touch()
        end_marker = contract.end_marker(attempt)
        with self._copying, self._run.log(attempt).open("r+b", buffering=0) as log:
            for line in lines:
                if line == end_marker:
                    break
                log.write(f"{line}\n".encode())

    def catch_up(self) -> None:
        """Wait until the attempt that is being copied is whole."""
        if self._copying.acquire(timeout=30):
            self._copying.release()


class _RayJobWatch:
    def __init__(self, cluster: Cluster, run: Run, copier: _LogCopier | None) -> None:
        self._cluster = cluster
        self._run = run
        self._catch_up = copier.catch_up if copier else None
        self._changed = threading.Event()
        self._last_answer = time.monotonic()

    def notice_changes(self) -> None:
        namespace, by_name = self._run.record.namespace, f"metadata.name={self._run.name}"
        previous: list[str | None] = []
        for rayjobs in self._cluster.kube.watch("RayJob", namespace, fields=by_name, seconds=30):
            current = [dig(rayjob, "status", "jobDeploymentStatus") for rayjob in rayjobs]
            if current != previous:
                self._changed.set()
            previous = current

    def wait_for_change(self, seconds: float) -> bool:
        return self._changed.wait(seconds)

    def observe(self) -> Outcome | None:
        self._changed.clear()
        try:
            outcome = collect.refresh(self._cluster.kube, self._run, stream=self._catch_up)
        except Unreachable as error:
            outcome = self._run.outcome  # `down` concludes the runs of the cluster that it removes
            if not outcome and time.monotonic() - self._last_answer > _LONGEST_OUTAGE:
                raise
            logger.debug("waiting for the API server: %s", error)
            return outcome
        self._last_answer = time.monotonic()
        return outcome

    def why_waiting(self) -> Diagnosis | None:
        unprepared = preparation.of_active(self._run)
        if unprepared:
            return unprepared
        if self._heads_die_in_silence():
            return Diagnosis(
                "failed",
                "Ray's head keeps dying before devkit's agent can say why, so the job cannot end itself",
                f"run `devkit cancel {self._run.name}`, and check that the image has bash and python",
            )
        with passed_over("asking why the job waits", ApiError, Unreachable):
            found = explain(self._cluster, f"RayJob/{self._run.name}", self._run.record.namespace)
            if found and found.reason not in _TRANSIENT_REASONS and found.fix != NO_FIX:
                return found
        return None

    def _heads_die_in_silence(self) -> bool:
        dead_heads = sum(event["reason"] == "DeletedHeadPod" for event in self._run.events())
        saved_by_pods = any((self._run.folder / contract.LOGS).glob("*.json"))
        return dead_heads >= fate.MOST_FALSE_STARTS and not saved_by_pods

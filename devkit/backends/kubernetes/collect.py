"""Brings a run's folder up to date with the cluster, and notices when the run is over."""

import base64
import gzip
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from devkit.backends.kubernetes.raypods import SUBMITTER, report_name
from devkit.core import paths
from devkit.core.log import passed_over
from devkit.core.objects import Obj, dig, is_leaving, moment, name_of
from devkit.jobs.judge import conclude
from devkit.jobs.run import Event, Outcome, Run, has_ended, lines
from devkit.pod.agent import contract
from devkit.system.api import Forbidden
from devkit.system.kube import Kube

OVER = ("Complete", "Failed", "ValidationFailed")
_KUBERAY_LAG = 20  # seconds after which a job that has ended is over, whatever KubeRay says
_FALSE_STARTS = 3  # KubeRay would go on for ever, or to a backoffLimit that is meant for evictions
_SUBMIT_LAG = 60  # seconds for which a run may have no RayJob yet
_CLOCK_SKEW = 5  # seconds by which an event may seem older than its run
_LONGEST_WHOLE_NAME = 27  # KubeRay cuts a longer run's name short in the names of its pods
_PACKED_TELEMETRY = re.compile(r"(readings|spans)[-\d]+\.jsonl\.gz")


@dataclass(frozen=True)
class _Ending:
    """That a run is over. `failed` or `cancelled` is the reason to give if its command did not finish."""

    failed: str = ""
    cancelled: str = ""
    delete_rayjob: bool = False  # KubeRay would keep it, and its GPUs, for ever


def refresh(kube: Kube, run: Run, *, stream: Callable[[], object] | None = None) -> Outcome | None:
    """The run's outcome, or None while it goes on. `stream` waits for a caller that is copying the log."""
    outcome = run.outcome
    if outcome:
        return outcome
    rayjob = rayjob_of(kube, run)
    with passed_over("reading the events", Forbidden):
        _save_events(kube, run)
    report = kube.find("ConfigMap", report_name(run.name), run.record.namespace) or {}
    _save_report(run, report)

    ending = _ending(kube, run, rayjob, reported=bool(report))
    if not ending:
        if not stream:
            _add_tail(run, report)
        return None
    if ending.delete_rayjob:
        kube.delete("RayJob", run.name, run.record.namespace)
    if stream:
        stream()
    _add_tail(run, report)
    return conclude(run, failed=ending.failed, cancelled=ending.cancelled)


def cancel(kube: Kube, run: Run, reason: str) -> Outcome:
    """End the run, unless it has ended by itself."""
    outcome = refresh(kube, run)
    if outcome:
        return outcome
    outcome = conclude(run, cancelled=reason)  # first, or a follower would give the deletion as the reason
    try:
        kube.delete("RayJob", run.name, run.record.namespace)
    except BaseException:
        (run.folder / "outcome.json").unlink()
        raise
    return outcome


def rayjob_of(kube: Kube, run: Run) -> Obj | None:
    """The run's RayJob, or None if it is gone. Another that has since taken its name does not count."""
    found = kube.find("RayJob", run.name, run.record.namespace)
    if found and run.record.uid in (None, found["metadata"]["uid"]):
        return found
    return None


def _ending(kube: Kube, run: Run, rayjob: Obj | None, *, reported: bool) -> _Ending | None:
    """Return how the run ended, or None if it is still active."""
    if not rayjob:
        being_submitted = not run.record.uid and time.time() - run.record.created < _SUBMIT_LAG
        return None if being_submitted else _Ending(cancelled="its RayJob was deleted")

    status = rayjob.get("status", {})
    state = status.get("jobDeploymentStatus")
    if state in OVER:
        return _Ending(failed=status.get("message") or "it ended before its command did")
    pair_ended = dig(rayjob, "metadata", "annotations", contract.PAIR_ENDED_ANNOTATION)
    if pair_ended:
        return _Ending(failed=f"the pair ended, as {pair_ended}")
    if state == "Running" and has_ended(run) and not reported:
        return _Ending()  # KubeRay takes a few seconds more to notice, and then frees the GPUs

    if _false_starts(run, status) >= _FALSE_STARTS:
        reason = f"Ray failed {_FALSE_STARTS} times before the command could start"
        log = lines(run.folder / contract.LOGS / contract.RAY_START_LOG)
        return _Ending(failed=_with_last_line(reason, log), delete_rayjob=True)
    if state == "Initializing":
        head = _head_without_submitter(kube, run, status)
        if head:
            log = kube.logs(head, run.record.namespace, SUBMITTER)
            return _Ending(failed=_with_last_line("KubeRay's submitter gave up", log), delete_rayjob=True)
    return None


def _false_starts(run: Run, status: Obj) -> int:
    """How often the Ray cluster failed without the command having been started."""
    dead_heads = sum(event["reason"] == "DeletedHeadPod" for event in run.events())
    failures: int = max(status.get("failed", 0), dead_heads)
    return failures - len(run.attempts())


def _with_last_line(reason: str, log: Iterable[str]) -> str:
    last = ""
    for line in log:
        last = line or last
    return f"{reason}: {last}" if last else reason


def _head_without_submitter(kube: Kube, run: Run, status: Obj) -> str | None:
    """The head pod, if its submitter ended before the cluster was seen ready. KubeRay then waits for ever."""
    labels = f"ray.io/cluster={status.get('rayClusterName', '')},ray.io/node-type=head"
    for pod in kube.each("Pod", run.record.namespace, labels=labels):
        containers = {one["name"]: one for one in dig(pod, "status", "containerStatuses", default=[])}
        finished_at = dig(containers, SUBMITTER, "state", "terminated", "finishedAt")
        if finished_at and time.time() - moment(finished_at) > _KUBERAY_LAG and not is_leaving(pod):
            return name_of(pod)
    return None


def _save_report(run: Run, report: Obj) -> None:
    """Copy the telemetry and the attempts' records that a runner with no volume has put in a ConfigMap."""
    for name, packed in report.get("binaryData", {}).items():
        if _PACKED_TELEMETRY.fullmatch(name):
            paths.write_atomically(
                run.folder / contract.TELEMETRY / name.removesuffix(".gz"), _unpack(packed)
            )
    for name in (contract.SILENCE_FILE, contract.SETUP_FAILURE_FILE):  # for `why`
        if name in report.get("data", {}):
            paths.write_atomically(run.folder / contract.LOGS / name, report["data"][name])
    for name, text in report.get("data", {}).items():
        if contract.ATTEMPT_RECORD_PATTERN.fullmatch(name):
            record = run.folder / contract.LOGS / name
            paths.write_atomically(record, text)
            record.with_suffix(".log").touch()


def _save_events(kube: Kube, run: Run) -> None:
    """Add the run's new events to its folder, since the cluster forgets them after an hour."""
    our_names = _names_of_objects(run)
    known = {event["uid"]: event for event in run.events()}
    for event in kube.each("Event", run.record.namespace):
        about, metadata = event["involvedObject"], event["metadata"]
        if not our_names.fullmatch(about.get("name", "")):
            continue
        when = moment(event.get("lastTimestamp") or event.get("eventTime") or metadata["creationTimestamp"])
        if when >= run.record.created - _CLOCK_SKEW:
            known[metadata["uid"]] = Event(
                uid=metadata["uid"],
                time=when,
                object=f"{about.get('kind')}/{about['name']}",
                type=event.get("type", ""),
                reason=event.get("reason", ""),
                message=event.get("message", ""),
                annotations=metadata.get("annotations", {}),
            )
    run.write_rows("events.jsonl", sorted(known.values(), key=lambda event: event["time"]))


def _names_of_objects(run: Run) -> re.Pattern[str]:
    """Matches the names of the run's objects, including those that KubeRay and KAI make for it."""
    name = re.escape(run.name)
    random = "[a-z0-9]{5}"
    if len(run.name) <= _LONGEST_WHOLE_NAME:
        pods = f"{name}-{random}(-head|-.*-worker)-{random}"
    else:
        pods = f"{name[:40]}.*"
    workloads = f"{name}(-gym.*|-pair-.*|-devkit.*|-{random})?"
    pod_group = f"pg-{name}-{run.record.uid}"
    return re.compile(f"{workloads}|{pod_group}|{pods}")


def _add_tail(run: Run, report: Obj) -> None:
    """Complete a log that was followed only in part, or not at all."""
    name = dig(report, "data", contract.TAIL_OF_KEY, default="")
    if not contract.ATTEMPT_LOG_PATTERN.fullmatch(name):
        return
    log = run.folder / contract.LOGS / name
    tail = _unpack(report["binaryData"][contract.TAIL_KEY])
    tail_start = int(report["data"][contract.TAIL_SKIPPED_KEY])
    size = log.stat().st_size if log.exists() else 0
    if size >= tail_start + len(tail):
        return
    with log.open("r+b" if size else "wb") as file:
        if size < tail_start:  # the gap keeps its size, so that later parts land in the right place
            file.seek(size)
            file.write(f"\n[devkit] {tail_start - size} bytes are missing: no one was following\n".encode())
        file.seek(tail_start)
        file.write(tail)


def _unpack(binary_data: str) -> bytes:
    return gzip.decompress(base64.b64decode(binary_data))

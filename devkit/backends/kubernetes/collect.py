"""Brings a run's folder up to date with the cluster, and notices when the run is over."""

import base64
import contextlib
import gzip
import re
import time
from collections import deque
from collections.abc import Callable, Iterable

from devkit.backends.kubernetes import pair
from devkit.backends.kubernetes.raypods import SUBMITTER
from devkit.core import paths
from devkit.core.objects import Obj, dig, is_leaving, moment, name_of
from devkit.jobs.judge import conclude
from devkit.jobs.run import Outcome, Run, has_ended, lines
from devkit.system.api import Forbidden
from devkit.system.kube import Kube

OVER = ("Complete", "Failed", "ValidationFailed")
_KUBERAY_LAG = 20  # seconds after which a job that has ended is over, whatever KubeRay says
_FALSE_STARTS = 3  # KubeRay would go on for ever, or to a backoffLimit that is meant for evictions
_SUBMIT_LAG = 60  # seconds for which a run may have no RayJob yet


def refresh(kube: Kube, run: Run, *, stream: Callable[[], object] | None = None) -> Outcome | None:
    """The run's outcome, or None while it goes on. `stream` waits for a caller that is copying the log."""
    if outcome := run.outcome:
        return outcome
    rayjob = rayjob_of(kube, run)
    report = _gather(kube, run)
    ending = _ending(kube, run, rayjob, reported=bool(report))
    if ending is not None and stream:
        stream()
    if ending is not None or not stream:
        _add_tail(run, report)
    return None if ending is None else conclude(run, **ending)


def _ending(kube: Kube, run: Run, rayjob: Obj | None, *, reported: bool) -> dict[str, str] | None:
    """If the run is over, what `conclude` is to say should its command not have reached its end."""
    if not rayjob:
        pending = not run.record.uid and time.time() - run.record.created < _SUBMIT_LAG
        return None if pending else {"cancelled": "its RayJob was deleted"}
    status, attempts = rayjob.get("status", {}), run.attempts()
    if status.get("jobDeploymentStatus") in OVER:
        return {"failed": status.get("message") or "it ended before its command did"}
    if reason := dig(rayjob, "metadata", "annotations", pair.REASON_ANNOTATION):
        return {"failed": f"the pair ended, as {reason}"}
    if status.get("jobDeploymentStatus") == "Running" and has_ended(run) and not reported:
        return {}  # KubeRay takes a few seconds more to notice, and then frees the GPUs
    dead_heads = sum(event["reason"] == "DeletedHeadPod" for event in run.events())
    never_starts = max(status.get("failed", 0), dead_heads) - len(attempts) >= _FALSE_STARTS
    if never_starts:
        reason = f"Ray failed {_FALSE_STARTS} times before the command could start"
        reason += _last_words(lines(run.folder / "logs/ray-start.log"))
    elif head := _forsaken_head(kube, run, status):
        reason = "KubeRay's submitter gave up"
        reason += _last_words(kube.logs(head, run.record.namespace, SUBMITTER))
    else:
        return None
    kube.delete("RayJob", run.name, run.record.namespace)
    return {"failed": reason}


def _last_words(log: Iterable[str]) -> str:
    return "".join(f": {line}" for line in deque(filter(None, log), 1))


def _forsaken_head(kube: Kube, run: Run, status: Obj) -> str | None:
    """KubeRay waits for ever on a cluster whose submitter ended before the cluster was seen ready."""
    if status.get("jobDeploymentStatus") != "Initializing":
        return None
    labels = f"ray.io/cluster={status.get('rayClusterName', '')},ray.io/node-type=head"
    for pod in kube.each("Pod", run.record.namespace, labels=labels):
        for container in dig(pod, "status", "containerStatuses", default=[]):
            ended = container["name"] == SUBMITTER and dig(container, "state", "terminated", "finishedAt")
            if ended and time.time() - moment(ended) > _KUBERAY_LAG and not is_leaving(pod):
                return name_of(pod)
    return None


def cancel(kube: Kube, run: Run, reason: str) -> Outcome:
    """End the run, unless it has ended by itself."""
    if outcome := refresh(kube, run):
        return outcome
    outcome = conclude(run, cancelled=reason)
    try:
        kube.delete("RayJob", run.name, run.record.namespace)
    except BaseException:
        (run.folder / "outcome.json").unlink()
        raise
    return outcome


def rayjob_of(kube: Kube, run: Run) -> Obj | None:
    """A RayJob that has merely got the same name is not the run's."""
    found = kube.find("RayJob", run.name, run.record.namespace)
    return found if found and run.record.uid in (None, found["metadata"]["uid"]) else None


def _gather(kube: Kube, run: Run) -> Obj:
    """Copy what the cluster would forget: the events, and what a runner with no volume has reported."""
    with contextlib.suppress(Forbidden):
        _gather_events(kube, run)
    report = kube.find("ConfigMap", f"{run.name}-outcome", run.record.namespace) or {}
    data = report.get("data", {})
    for name, packed in report.get("binaryData", {}).items():
        if re.fullmatch(r"(readings|spans)[-\d]+\.jsonl\.gz", name):
            path = run.folder / "telemetry" / name.removesuffix(".gz")
            paths.write_atomically(path, gzip.decompress(base64.b64decode(packed)))
    for name, text in data.items():
        if re.fullmatch(r"attempt-\d+\.json", name):
            paths.write_atomically(run.folder / "logs" / name, text)
            (run.folder / "logs" / name).with_suffix(".log").touch()
    return report


def _gather_events(kube: Kube, run: Run) -> None:
    name = re.escape(run.name)
    pods = (
        rf"{name}-[a-z0-9]{{5}}(-head|-.*-worker)-[a-z0-9]{{5}}" if len(run.name) < 28 else f"{name[:40]}.*"
    )
    ours = re.compile(rf"{name}(-gym.*|-pair-.*|-devkit.*|-[a-z0-9]{{5}})?|pg-{name}-{run.record.uid}|{pods}")
    known = {event["uid"]: event for event in run.events()}
    for event in kube.each("Event", run.record.namespace):
        about = event["involvedObject"]
        stamp = event.get("lastTimestamp") or event.get("eventTime") or event["metadata"]["creationTimestamp"]
        if ours.fullmatch(about.get("name", "")) and moment(stamp) >= run.record.created - 5:
            known[event["metadata"]["uid"]] = {
                "uid": event["metadata"]["uid"],
                "time": moment(stamp),
                "object": f"{about.get('kind')}/{about['name']}",
                **{key: event.get(key, "") for key in ("type", "reason", "message")},
                "annotations": event["metadata"].get("annotations", {}),
            }
    run.write_rows("events.jsonl", sorted(known.values(), key=lambda event: event["time"]))


def _add_tail(run: Run, report: Obj) -> None:
    """Complete a log that was followed only in part, or not at all."""
    name = dig(report, "data", "tail-of", default="")
    if not re.fullmatch(r"attempt-\d+\.log", name):
        return
    log, skipped = run.folder / "logs" / name, int(report["data"]["tail-skipped"])
    tail = gzip.decompress(base64.b64decode(report["binaryData"]["tail.gz"]))
    have = log.stat().st_size if log.exists() else 0
    if have < skipped + len(tail):
        with log.open("r+b" if have else "wb") as file:
            if have < skipped:  # the gap keeps its size, so that later parts land in the right place
                file.seek(have)
                file.write(f"\n[devkit] {skipped - have} bytes are missing: no one was following\n".encode())
            file.seek(skipped)
            file.write(tail)

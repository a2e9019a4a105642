"""Brings a run's folder up to date with the cluster, and judges the run once it is over."""

import base64
import contextlib
import gzip
import math
import re
import time
from collections.abc import Iterator
from dataclasses import asdict
from itertools import pairwise

from devkit.core import paths
from devkit.jobs.run import Outcome, Run
from devkit.model import expectations, pair
from devkit.model.objects import Obj, dig, moment
from devkit.system.api import Forbidden
from devkit.system.kube import Kube

OVER = ("Complete", "Failed", "ValidationFailed")
_KUBERAY_LAG = 20  # seconds after which a job that has ended is over, whatever KubeRay says
_FALSE_STARTS = 3  # KubeRay would go on to its backoffLimit, which is meant for evictions
_SUBMIT_LAG = 60  # seconds for which a run may have no RayJob yet


def refresh(kube: Kube, run: Run) -> Outcome | None:
    """The run's outcome, or None while it goes on."""
    if outcome := run.outcome:
        return outcome
    rayjob = rayjob_of(kube, run)
    gather(kube, run)
    if not rayjob:
        pending = not run.record.uid and time.time() - run.record.created < _SUBMIT_LAG
        return None if pending else conclude(run, cancelled="its RayJob was deleted")
    state = dig(rayjob, "status", "jobDeploymentStatus")
    if state in OVER:
        return conclude(run, failed=dig(rayjob, "status", "message") or "it ended before its command did")
    if reason := dig(rayjob, "metadata", "annotations", pair.REASON_ANNOTATION):
        return conclude(run, failed=f"the pair ended, as {reason}")
    if dig(rayjob, "status", "failed", default=0) - len(run.attempts()) >= _FALSE_STARTS:
        kube.delete("RayJob", run.name, run.record.namespace)
        return conclude(run, failed=f"Ray failed {_FALSE_STARTS} times before the command could start")
    last = next(reversed(run.attempts()), {})
    if "exit_code" in last and _is_stuck(rayjob, last):
        kube.delete("RayJob", run.name, run.record.namespace)
        return conclude(run)
    return None


def _is_stuck(rayjob: Obj, ended: Obj) -> bool:
    """KubeRay waits for ever on a cluster whose job ended before it was seen ready."""
    status = rayjob.get("status", {})
    waiting = status.get("jobDeploymentStatus") == "Initializing" and status.get("jobId") == ended["job_id"]
    return bool(waiting and time.time() - ended["updated"] > _KUBERAY_LAG)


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


def gather(kube: Kube, run: Run) -> None:
    """Copy what the cluster would forget: the events, and what a runner with no volume has reported."""
    with contextlib.suppress(Forbidden):
        _gather_events(kube, run)
    report = kube.find("ConfigMap", f"{run.name}-outcome", run.record.namespace) or {}
    data = report.get("data", {})
    if tail := dig(report, "binaryData", "tail.gz"):
        _add_tail(run, data["tail-of"], int(data["tail-skipped"]), gzip.decompress(base64.b64decode(tail)))
    for name, packed in report.get("binaryData", {}).items():
        if re.fullmatch(r"(readings|spans)[-\d]+\.jsonl\.gz", name):
            path = run.folder / "telemetry" / name.removesuffix(".gz")
            paths.write_atomically(path, gzip.decompress(base64.b64decode(packed)))
    for name, text in data.items():
        if re.fullmatch(r"attempt-\d+\.json", name):
            paths.write_atomically(run.folder / "logs" / name, text)
            (run.folder / "logs" / name).with_suffix(".log").touch()


def conclude(run: Run, *, failed: str = "", cancelled: str = "") -> Outcome:
    """Judge from the folder alone. `failed` or `cancelled` applies if the command did not reach its end."""
    attempts = run.attempts()
    last = attempts[-1] if attempts else {}
    wanted = [expectations.parse(text) for text in run.record.expect]
    series, seen, steps_lost = _write_metrics(run, {expectation.metric for expectation in wanted})
    code = last.get("exit_code")
    verdicts = (
        [expectation.judge(series[expectation.metric], seen) for expectation in wanted] if code == 0 else []
    )
    if code is None:
        outcome, reason = ("cancelled", cancelled) if cancelled else ("failed", failed)
    elif code:
        outcome, reason = "failed", last["reason"] or f"the command exited with status {code}"
    elif unmet := [verdict for verdict in verdicts if not verdict.met]:
        outcome, reason = "unmet", "; ".join(f"{verdict.expectation}: {verdict.detail}" for verdict in unmet)
    else:
        outcome, reason = "succeeded", ""
    finished = time.time() if code is None else last["updated"]
    judged = list(map(asdict, verdicts))
    result = Outcome(outcome, reason, len(attempts), code, judged, evictions(run), steps_lost, finished)
    run.conclude(result)
    return result


def evictions(run: Run) -> list[Obj]:
    """Each as `time`, `action` and `by`. KAI reports one for each pod of the gang."""
    found: list[Obj] = []
    for event in run.events():
        if event["reason"] == "Evict" and (
            notes := event["annotations"]
        ):  # repeats are merged, and lose theirs
            by = re.sub(r"^pg-|-[0-9a-f-]{36}$|-pair-.*", "", notes.get("evictor-pod-group-name", "KAI"))
            if not found or found[-1]["by"] != by or event["time"] - found[-1]["time"] > 5:
                found.append({"time": event["time"], "action": notes.get("evictor-action-type"), "by": by})
    for attempt in run.attempts()[:-1]:  # events expire, and KAI drops some after a long wait in the queue
        span = attempt["started"] - 1, attempt["updated"] + 1
        if attempt.get("interrupted") and not any(
            span[0] <= eviction["time"] <= span[1] for eviction in found
        ):
            found.append({"time": attempt["updated"], "action": "no event says how", "by": "unknown"})
    return sorted(found, key=lambda eviction: eviction["time"])


def _write_metrics(run: Run, wanted: set[str]) -> tuple[dict[str, dict[int, float]], set[str], int]:
    """In one pass, write metrics.jsonl and find the wanted series, all names, and the steps lost."""
    series: dict[str, dict[int, float]] = {name: {} for name in wanted}
    seen: set[str] = set()
    spans: dict[int, tuple[int, int]] = {}

    def rows() -> Iterator[Obj]:
        for attempt, step, values in run.points():
            seen.update(values if len(seen) < 1000 else ())
            for name in wanted & values.keys():
                series[name][step] = values[name]
            first, last = spans.get(attempt, (step, step))
            spans[attempt] = min(first, step), max(last, step)
            readable = {name: value if math.isfinite(value) else str(value) for name, value in values.items()}
            yield {"attempt": attempt, "step": step, "values": readable}

    run.write_rows("metrics.jsonl", rows())
    redone = (before[1] - max(after[0] - 1, 0) for before, after in pairwise(spans.values()))
    return series, seen, sum(max(steps, 0) for steps in redone)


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


def _add_tail(run: Run, name: str, skipped: int, tail: bytes) -> None:
    """Complete a log that was followed only in part, or not at all."""
    if not re.fullmatch(r"attempt-\d+\.log", name):
        return
    log = run.folder / "logs" / name
    have = log.stat().st_size if log.exists() else 0
    if have < skipped + len(tail):
        with log.open("r+b" if have else "wb") as file:
            if have < skipped:  # the gap keeps its size, so that later parts land in the right place
                file.seek(have)
                file.write(f"\n[devkit] {skipped - have} bytes are missing: no one was following\n".encode())
            file.seek(skipped)
            file.write(tail)

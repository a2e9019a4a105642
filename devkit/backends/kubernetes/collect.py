"""Brings a run's folder up to date with the cluster, and cancels a run. Only cancelling changes it."""

import base64
import gzip
import re
import time
from collections.abc import Callable

from devkit.backends.kubernetes import events, ownership
from devkit.backends.kubernetes.ownership import rayjob_of
from devkit.backends.kubernetes.raypods import report_name
from devkit.core import paths
from devkit.core.log import passed_over
from devkit.core.objects import Obj, dig, is_leaving
from devkit.core.progress import Progress
from devkit.jobs import fates
from devkit.jobs.judge import conclude
from devkit.jobs.run import Outcome, Run
from devkit.jobs.run import has_ended as has_ended
from devkit.pod.agent import contract
from devkit.system.api import Forbidden
from devkit.system.kube import Kube

OVER = ("Complete", "Failed", "ValidationFailed")
_SUBMIT_LAG = 60  # seconds for which a run may have no RayJob yet
_CANCEL_FILE = ".cancel"  # in the run's folder: the reason for which its RayJob is being deleted
_PACKED_TELEMETRY = re.compile(r"(readings|spans)[-\d]+\.jsonl\.gz")


def refresh(kube: Kube, run: Run, *, stream: Callable[[], object] | None = None) -> Outcome | None:
    """The run's outcome, or None while it goes on. `stream` waits for a caller that is copying the log."""
    outcome = run.outcome
    if outcome:
        return outcome
    rayjob = rayjob_of(kube, run)
    if not rayjob and not run.record.uid and time.time() - run.record.created < _SUBMIT_LAG:
        return None
    with passed_over("reading the events", Forbidden):
        events.save(kube, run, rayjob["metadata"]["uid"] if rayjob else run.record.uid)
    report = _report(kube, run)
    _save_report(run, report)

    failed = _why_kuberay_ended(rayjob) if rayjob else ""
    cancelled = _why_deleted(run) if not rayjob or is_leaving(rayjob) else ""
    # The pods act on a fate themselves, and KubeRay follows in seconds. A ConfigMap is whole only then.
    is_over = failed or cancelled or (not report and fates.fate_of(run))
    if not is_over:
        if not stream:
            _add_tail(run, report)
        return None
    if stream:
        stream()
    _add_tail(run, report)
    return conclude(run, failed=failed, cancelled=cancelled)


def cancel(kube: Kube, run: Run, reason: str) -> Outcome:
    """End the run, unless it has ended by itself. It is called cancelled only once its RayJob is deleted."""
    with ownership.submitting(run.name, Progress()):
        run.record = Run(run.folder).record  # a `submit` may have saved the uid meanwhile
        outcome = refresh(kube, run)
        if outcome and outcome.outcome != "cancelled" and not _is_stuck(rayjob_of(kube, run)):
            return outcome
        if not outcome and fates.fate_of(run):  # its command has ended, and KubeRay is about to notice
            _add_tail(run, _report(kube, run))
            return conclude(run)
        with passed_over("saving the reason, for a follower to give", OSError):
            paths.write_atomically(run.folder / _CANCEL_FILE, reason)
        ownership.delete_objects(kube, run)
        return outcome or conclude(run, cancelled=reason)


def _is_stuck(rayjob: Obj | None) -> bool:
    """Whether KubeRay would never free the GPUs of a run that is over, as its pods could not tell it to."""
    if not rayjob or contract.ENDED_ANNOTATION in dig(rayjob, "metadata", "annotations", default={}):
        return False
    return bool(dig(rayjob, "status", "jobDeploymentStatus") == "Initializing")


def _report(kube: Kube, run: Run) -> Obj:
    """The ConfigMap to which the run's pods report, if they do. That of a namesake does not count."""
    found = kube.find("ConfigMap", report_name(run.name), run.record.namespace) or {}
    submission = dig(found, "metadata", "labels", ownership.SUBMISSION_LABEL)
    owners = [owner["uid"] for owner in dig(found, "metadata", "ownerReferences", default=[])]
    is_ours = submission == ownership.submission_of(run.record) or run.record.uid in owners
    return found if is_ours else {}


def _why_kuberay_ended(rayjob: Obj) -> str:
    """Why KubeRay will not run the job again, or nothing if it may."""
    notes = dig(rayjob, "metadata", "annotations", default={})
    is_over = dig(rayjob, "status", "jobDeploymentStatus") in OVER
    if contract.ENDED_ANNOTATION in notes:
        return str(notes[contract.ENDED_ANNOTATION]) or "its pods ended it"
    if contract.PAIR_ENDED_ANNOTATION in notes and not is_over:
        return f"the pair ended, as {notes[contract.PAIR_ENDED_ANNOTATION]}"
    if is_over:
        return str(dig(rayjob, "status", "message") or "it ended before its command did")
    return ""


def _why_deleted(run: Run) -> str:
    with passed_over("reading why the run was cancelled", OSError):
        return (run.folder / _CANCEL_FILE).read_text(errors="replace") or "by `devkit cancel`"
    if run.record.uid or run.attempts():
        return "its RayJob was deleted"
    return "its `submit` was cut off before the job started"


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
        elif fates.is_note_of_a_pod(name):
            paths.write_atomically(run.folder / contract.LOGS / name, text)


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

"""One cause and one fix for a workload. Of several faults, it names the one to deal with first."""

from dataclasses import replace

from devkit.core.diagnosis import NO_FIX, Diagnosis, one_line
from devkit.core.manifests import Manifest
from devkit.core.objects import Obj, condition_holds, dig, is_leaving, moment, name_of
from devkit.core.units import counted
from devkit.lint import lint
from devkit.queues import gangs
from devkit.why import pods, setbacks, waiting
from devkit.why.case import Case, created

__all__ = ["Case", "diagnose"]


def diagnose(case: Case, now: float) -> Diagnosis:
    state = case.status.get("jobDeploymentStatus") or case.status.get("phase")
    if case.status.get("jobStatus") == "STOPPED" and state == "Complete":
        return Diagnosis("stopped", "its Ray job was stopped", "read its logs to see by whom")
    if state in ("Complete", "Succeeded") or condition_holds(case.workload, "Complete"):
        return Diagnosis("succeeded", "it succeeded", NO_FIX)
    if state == "ValidationFailed":
        return _invalid(case, case.status.get("message", ""))
    if state == "Failed" or condition_holds(case.workload, "Failed"):
        return _failure(case)
    if is_leaving(case.workload):
        return setbacks.latest(case) or Diagnosis("deleted", "it is being deleted", NO_FIX)
    if dig(case.workload, "spec", "suspend"):
        return Diagnosis("suspended", "it is suspended", "set spec.suspend to false")
    if fault := pods.killed(case) or pods.stuck(case) or pods.crashed(case) or _refusal(case):
        return fault
    present = waiting.misplaced_queue(case) or _progress(case, now)
    if not (past := setbacks.latest(case)):
        return present
    if present.reason == "running":
        return replace(present, cause=f"{present.cause}. Earlier, {past.cause}")
    fix = past.fix if present.reason in ("starting", "no-pods") else present.fix
    return Diagnosis(past.reason, f"{past.cause}. Now {present.cause}", fix)


def _progress(case: Case, now: float) -> Diagnosis:
    if case.waiting:
        found = waiting.unplaced(case, now)
        return (found.reason in ("incomplete", "no-pod-group", "starting") and _manifest(case)) or found
    if case.status.get("jobStatus") != "RUNNING" and case.kind == "RayJob" and (fault := _manifest(case)):
        return fault
    if not case.alive:
        return _no_pods(case)
    if case.on_fake_nodes:
        return Diagnosis("running", "it is placed on kwok nodes, whose pods run nothing", NO_FIX)
    if starting := [pod for pod in case.alive if not condition_holds(pod, "Ready")]:
        cause = f"it has its place, and waits for {counted(len(starting), 'pod')} to be ready"
        return Diagnosis(
            "starting", cause, f"wait, or see {case.kubectl(f'describe pod {name_of(starting[0])}')}"
        )
    if case.kind == "RayJob" and case.status.get("jobStatus") != "RUNNING":
        return Diagnosis("starting", "its pods are ready, and Ray has not started its command yet", NO_FIX)
    queue = dig(case.pod_group, "spec", "queue")
    return Diagnosis("running", f"it is running in queue {queue!r}" if queue else "it is running", NO_FIX)


def _no_pods(case: Case) -> Diagnosis:
    mode = dig(case.workload, "spec", "submissionMode")
    if mode == "K8sJobMode" and case.status.get("rayClusterName") and not case.ray_cluster:
        return Diagnosis(
            "invalid",
            "KubeRay has made no cluster for it; with its KAI plug-in on, it never does in K8sJobMode",
            "if it lasts, set submissionMode to SidecarMode or HTTPMode",
        )
    if case.kind == "PodGroup":
        fix = f"create pods with the annotation {gangs.POD_GROUP_ANNOTATION}: {name_of(case.workload)}"
        return Diagnosis("no-pods", "it has no pods", fix)
    fix = "wait a moment; if it lasts, see which component `devkit status` marks"
    return Diagnosis("no-pods", "its controller has yet to make its pods", fix)


def _failure(case: Case) -> Diagnosis:
    status = case.status
    ending: Obj = next((c for c in status.get("conditions", []) if c["type"] == "Failed"), status)
    reason, message = ending.get("reason", ""), ending.get("message", "")
    retries = case.suspects if case.kind == "Job" else []  # a RayJob's start time moves with each attempt
    last_attempt = max([moment(status.get("startTime")), *map(created, retries)])
    if found := pods.killed(case) or setbacks.latest(case, since=last_attempt):
        if found.reason in ("reclaimed", "preempted", "repacked") and case.kind in ("RayJob", "Job"):
            return replace(found, fix="raise its backoffLimit, so that it queues again after an eviction")
        return found
    if found := _manifest(case) or pods.stuck(case):
        return found
    if "DeadlineExceeded" in reason:
        key = "preRunningDeadlineSeconds" if reason.startswith("PreRunning") else "activeDeadlineSeconds"
        cause = f"it passed its {key} of {dig(case.workload, 'spec', key)}, which counts time in the queue"
        return Diagnosis("deadline", cause, "raise or remove that deadline")
    if status.get("jobStatus") == "FAILED":
        return pods.by_output("its command failed", message, "correct the command, and submit it again")
    if "head pod not found" in message:
        fix = "raise its backoffLimit, so that it queues again"
        return Diagnosis("evicted", "its head pod was deleted, and no event says by whom", fix)
    fix = f"see {case.kubectl(f'describe {case.kind.lower()} {name_of(case.workload)}')}"
    return pods.crashed(case) or Diagnosis("failed", f"it failed: {one_line(message or reason)}", fix)


def _refusal(case: Case) -> Diagnosis | None:
    """An operator's complaint. Events outlast their causes, so it counts only while pods are missing."""
    if case.kind == "PodGroup":
        return None
    wanted = sum(member.pods for member in gangs.members_of(case.ray_cluster or case.workload))
    if case.pods and len(case.pods) >= wanted:
        return None
    for event in case.warnings_on(case.workload, case.ray_cluster):
        reason, message = event["reason"], event["message"]
        if reason.startswith("InvalidRay"):
            return _invalid(case, message)
        if reason.startswith(("FailedCreate", "FailedToCreate", "RayClusterNotFound")):
            if "already exists" in message:  # the operator raced with itself
                continue
            fix = "correct what the message names"
            if "RuntimeClass" in message:
                fix = "create that RuntimeClass, or take runtimeClassName out of the pods"
            elif "failed calling webhook" in message:
                fix = "wait for that webhook's pods to be ready; the controller tries again"
            return Diagnosis("refused", f"its pods cannot be made: {one_line(message)}", fix)
    return None


def _invalid(case: Case, message: str) -> Diagnosis:
    fault = _manifest(case)
    fix = fault.fix if fault else "correct that"
    return Diagnosis("invalid", f"KubeRay refuses it: {one_line(message)}", f"{fix}; then create it again")


def _manifest(case: Case) -> Diagnosis | None:
    """The first error that lint finds in the live object."""
    for finding in lint([Manifest(case.workload, "")]):
        if finding.severity == "error":
            return Diagnosis("invalid", finding.message.partition(": ")[2], finding.fix)
    return None

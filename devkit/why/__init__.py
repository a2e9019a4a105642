"""One cause and one fix for a workload. Of several faults, it names the one to deal with first."""

from dataclasses import replace

from devkit.core.diagnosis import NO_FIX, Diagnosis, Reason, one_line
from devkit.core.objects import condition_holds, dig, is_leaving, moment, name_of
from devkit.core.units import counted
from devkit.lint import errors_in
from devkit.queues import gangs
from devkit.why import failures, interruptions, pods, waiting
from devkit.why.facts import WorkloadFacts, created

__all__ = ["WorkloadFacts", "diagnose"]

# Reasons that an error in the manifest would explain better.
_MAYBE_INVALID: set[Reason] = {"incomplete", "no-pod-group", "no-pods", "starting"}
# Reasons that have no fix of their own, so that of an earlier interruption is given.
_RESTARTING: set[Reason] = {"starting", "no-pods"}
# Evictions that a job survives if it may try again.
_EVICTED_BY_KAI: set[Reason] = {"reclaimed", "preempted", "repacked"}


def diagnose(case: WorkloadFacts, now: float) -> Diagnosis:
    """Explain the state of a workload from what was read of it. `now` is in seconds since 1970."""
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
        return interruptions.latest(case) or Diagnosis("deleted", "it is being deleted", NO_FIX)
    if dig(case.workload, "spec", "suspend"):
        return Diagnosis("suspended", "it is suspended", "set spec.suspend to false")
    fault = pods.killed(case) or pods.stuck(case) or pods.crashed(case) or _refusal(case)
    if fault:
        return fault
    present = waiting.misplaced_queue(case) or _progress(case, now)
    past = interruptions.latest(case)
    if not past:
        return present
    if present.reason == "running":
        return replace(present, cause=f"{present.cause}. Earlier, {past.cause}")
    fix = past.fix if present.reason in _RESTARTING else present.fix
    return Diagnosis(past.reason, f"{past.cause}. Now {present.cause}", fix, present.about_gpus)


def _progress(case: WorkloadFacts, now: float) -> Diagnosis:
    """How far a workload with no failed pod has come."""
    if case.waiting:
        found = waiting.unplaced(case, now)
        if found.reason in _MAYBE_INVALID:
            return _lint_error(case) or found
        return found
    command_pending = case.kind == "RayJob" and case.status.get("jobStatus") != "RUNNING"
    if command_pending:
        fault = _lint_error(case)
        if fault:
            return fault
    if not case.alive:
        return _no_pods(case)
    if case.on_fake_nodes:
        return Diagnosis("running", "it is placed on kwok nodes, whose pods run nothing", NO_FIX)
    starting = [pod for pod in case.alive if not condition_holds(pod, "Ready")]
    if starting:
        pull = pods.pulling(case)
        if pull:
            return pull
        cause = f"it has its place, and waits for {counted(len(starting), 'pod')} to be ready"
        describe = case.kubectl(f"describe pod {name_of(starting[0])}")
        return Diagnosis("starting", cause, f"wait, or see {describe}")
    if command_pending:
        cause = "its pods are ready, and Ray has not started its command yet"
        return waiting.unplaced_submitter(case) or Diagnosis("starting", cause, NO_FIX)
    queue = dig(case.pod_group, "spec", "queue")
    return Diagnosis("running", f"it is running in queue {queue!r}" if queue else "it is running", NO_FIX)


def _no_pods(case: WorkloadFacts) -> Diagnosis:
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
    return Diagnosis("no-pods", "its controller has yet to make its pods", waiting.IF_IT_LASTS)


def _failure(case: WorkloadFacts) -> Diagnosis:
    """Explain a workload that has failed and will not be tried again."""
    status = case.status
    # A Job says why it failed in a condition, and a RayJob in the status itself.
    failed = [condition for condition in status.get("conditions", []) if condition["type"] == "Failed"]
    ending = failed[0] if failed else status
    reason = ending.get("reason", "")
    message = ending.get("message", "")

    found = pods.killed(case) or interruptions.latest(case, since=_last_attempt_began(case))
    if found and found.reason in _EVICTED_BY_KAI and case.kind in ("RayJob", "Job"):
        return replace(found, fix="raise its backoffLimit, so that it queues again after an eviction")
    found = found or _lint_error(case) or pods.stuck(case)
    if found:
        return found
    if "DeadlineExceeded" in reason:
        key = "preRunningDeadlineSeconds" if reason.startswith("PreRunning") else "activeDeadlineSeconds"
        cause = f"it passed its {key} of {dig(case.workload, 'spec', key)}, which counts time in the queue"
        return Diagnosis("deadline", cause, "raise or remove that deadline")
    if status.get("jobStatus") == "FAILED":
        return failures.by_output("its command failed", message, "correct the command, and submit it again")
    if "head pod not found" in message:
        fix = "raise its backoffLimit, so that it queues again"
        return Diagnosis("evicted", "its head pod was deleted, and no event says by whom", fix)
    fix = f"see {case.kubectl(f'describe {case.kind.lower()} {name_of(case.workload)}')}"
    return pods.crashed(case) or Diagnosis("failed", f"it failed: {one_line(message or reason)}", fix)


def _last_attempt_began(case: WorkloadFacts) -> float:
    """A RayJob's start time moves with each attempt. A Job's does not, so its newest pod tells."""
    started = moment(case.status.get("startTime"))
    if case.kind == "Job":
        return max([started, *map(created, case.suspects)])
    return started


def _refusal(case: WorkloadFacts) -> Diagnosis | None:
    """An operator's report that it cannot make the pods.

    Events linger, so it counts only if some are missing.
    """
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


def _invalid(case: WorkloadFacts, message: str) -> Diagnosis:
    fault = _lint_error(case)
    fix = fault.fix if fault else "correct that"
    return Diagnosis("invalid", f"KubeRay refuses it: {one_line(message)}", f"{fix}; then create it again")


def _lint_error(case: WorkloadFacts) -> Diagnosis | None:
    """The first error that lint finds in the live object."""
    errors = errors_in(case.workload)
    if not errors:
        return None
    return Diagnosis("invalid", errors[0].message, errors[0].fix)

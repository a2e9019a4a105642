"""Why a workload whose pods all have a node is not yet at work."""

from dataclasses import replace

from devkit.core.diagnosis import NO_FIX, Diagnosis, one_line
from devkit.core.objects import Obj, condition_holds, dig, name_of
from devkit.why import pods, probes, ray, unknown
from devkit.why.facts import WorkloadFacts


def unready_pods(case: WorkloadFacts, now: float) -> Diagnosis:
    """Explain a workload that has pods that are not ready, and none that has crashed."""
    pull = pods.pulling(case)
    if pull:
        return pull
    found = [_being_prepared(case, pod) or probes.failing(case, pod, now) for pod in case.unready]
    known = [diagnosis for diagnosis in found if diagnosis]
    if known:
        return min(known, key=lambda diagnosis: diagnosis.reason == "starting")  # a fault comes first

    pod = case.unready[0]
    state, look = "is not ready", f"describe pod {name_of(pod)}"
    if init := _running_init_container(pod):
        state, look = f"is in its init container {init!r}", f"logs {name_of(pod)} -c {init}"
    elif gate := _closed_gate(pod):
        state = f"lacks the condition {gate}, which its readinessGates ask for"
    expected = Diagnosis("starting", f"it has its place, and pod {name_of(pod)} {state}", unknown.ASK_AGAIN)
    return unknown.if_stuck(case, expected, now, look)


def pending_command(case: WorkloadFacts, now: float) -> Diagnosis:
    """Explain a RayJob whose pods are ready, and whose command does not run."""
    if dig(case.workload, "spec", "submissionMode") == "InteractiveMode" and not case.status.get("jobId"):
        cause = "its pods are ready, and in InteractiveMode KubeRay submits no command"
        return Diagnosis("suspended", cause, "submit one with `ray job submit`, and put its id in spec.jobId")
    fault = _unplaced_submitter(case) or pods.stuck(replace(case, pods=case.submitters, peers=()))
    if fault:
        return fault
    cause = "its pods are ready, and Ray has not started its command yet"
    if case.status.get("jobStatus") == "PENDING" and case.status.get("message"):
        cause += f" (Ray says: {one_line(case.status['message'])})"
    return unknown.if_stuck(case, Diagnosis("starting", cause, NO_FIX), now)


def _being_prepared(case: WorkloadFacts, pod: Obj) -> Diagnosis | None:
    """devkit's agent prepares a pod before Ray starts there, and that may rightly take hours."""
    statuses = dig(pod, "status", "containerStatuses", default=[])
    if not ray.is_prepared_by_the_agent(pod) or not any("running" in each["state"] for each in statuses):
        return None
    cause = f"pod {name_of(pod)} gets its code, runs any --requirements and --setup, and then starts Ray"
    logs = case.kubectl(f"logs {name_of(pod)} -c {pod['spec']['containers'][0]['name']}")
    return Diagnosis("starting", cause, f"see how far it is with {logs}")


def _running_init_container(pod: Obj) -> str | None:
    if condition_holds(pod, "Initialized"):  # those that still run are sidecars
        return None
    statuses = dig(pod, "status", "initContainerStatuses", default=[])
    return next((each["name"] for each in reversed(statuses) if "running" in each["state"]), None)


def _closed_gate(pod: Obj) -> str | None:
    gates = [gate["conditionType"] for gate in dig(pod, "spec", "readinessGates", default=[])]
    return next((gate for gate in gates if not condition_holds(pod, gate)), None)


def _unplaced_submitter(case: WorkloadFacts) -> Diagnosis | None:
    """Explain a job whose gang has left no room for the pod that submits it, if that is so."""
    for pod in case.submitters:
        for condition in dig(pod, "status", "conditions", default=[]):
            if condition.get("reason") == "Unschedulable":
                said = one_line(condition.get("message", "")).partition(". ")[0]
                cause = (
                    f"its pods run, and KubeRay's submitter, which is not of the gang, has no node: {said}"
                )
                return Diagnosis("unschedulable", cause, "set submissionMode to HTTPMode, which needs no pod")
    return None

"""Probes that keep a pod from being ready, or that have its container killed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from devkit.core.diagnosis import Diagnosis, clock
from devkit.core.objects import Obj, dig, moment
from devkit.why import failures, unknown
from devkit.why.facts import WorkloadFacts, container_of, container_statuses, occurrences, ray_role, where

_NO_SUCH_PROGRAM = r"command not found|: not found|executable file not found|exec: .*no such file"
_ENDED_BY_THE_KUBELET = (0, 143, failures.KILLED)  # the exit codes after SIGTERM and SIGKILL
_RECENTLY = 600  # seconds. A container that has run for longer since it was killed has recovered.


@dataclass(frozen=True)
class _FailingProbe:
    kind: str  # startup, readiness or liveness
    pod: Obj
    status: Obj  # of its container
    events: Sequence[Obj]  # newest first

    def setting(self, key: str, default: int) -> int:
        return int(dig(container_of(self.pod, self.status), f"{self.kind}Probe", key, default=default))

    @property
    def message(self) -> str:
        return unknown.message_of(self.events[0]).rstrip(":")

    @property
    def lacks_its_program(self) -> bool:
        return bool(re.search(_NO_SUCH_PROGRAM, self.message))

    @property
    def deadline(self) -> float:
        """When its container has run for as long as the probe allows it to take."""
        started = moment(dig(self.status, "state", "running", "startedAt"))
        tries = self.setting("periodSeconds", 10) * self.setting("failureThreshold", 3)
        return started + self.setting("initialDelaySeconds", 0) + tries

    def diagnosis(self, cause: str) -> Diagnosis:
        if self.lacks_its_program:
            fix = f"put the program that the probe runs in the image, or give it another {self.kind}Probe"
            if ray_role(self.pod) and "wget" in self.message:
                fix += "; the probes that KubeRay adds run wget"
        else:
            fix = (
                "check the probe's command, path and port against what the container does;"
                " if that only starts slowly, raise the probe's failureThreshold"
            )
        return Diagnosis("probe", f"{cause}: {self.message}", fix)


def failing(case: WorkloadFacts, pod: Obj, now: float) -> Diagnosis | None:
    """Explain a pod that a probe keeps from being ready. The reason is `starting` while it may yet pass."""
    for probe in _failing(case, pod, "startup", "readiness"):
        status = probe.status
        is_in_force = bool(status.get("started", True)) == (probe.kind == "readiness")
        if status.get("ready") or "running" not in status["state"] or not is_in_force:
            continue
        subject = where(pod, status)
        if probe.lacks_its_program or now > probe.deadline:
            return probe.diagnosis(f"{subject} is not ready, as its {probe.kind} probe keeps failing")
        cause = (
            f"{subject} has yet to pass its {probe.kind} probe, which allows it more time: {probe.message}"
        )
        return Diagnosis("starting", cause, f"ask again after {clock(probe.deadline)}, when that time is up")
    return None


def killed(case: WorkloadFacts, now: float) -> Diagnosis | None:
    """Explain a container that the kubelet ended because a probe failed, if there is one."""
    for pod in case.suspects:
        for probe in _failing(case, pod, "liveness", "startup"):
            status = probe.status
            ending = dig(status, "state", "terminated") or dig(status, "lastState", "terminated")
            if not ending or ending["exitCode"] not in _ENDED_BY_THE_KUBELET:
                continue
            has_recovered = (
                "running" in status["state"] and now > moment(ending.get("finishedAt")) + _RECENTLY
            )
            if occurrences(probe.events) >= probe.setting("failureThreshold", 3) and not has_recovered:
                return probe.diagnosis(f"{where(pod, status)} was killed, as its {probe.kind} probe failed")
    return None


def _failing(case: WorkloadFacts, pod: Obj, *kinds: str) -> Iterator[_FailingProbe]:
    """The pod's probes of these kinds that have failed at some time."""
    unhealthy = [event for event in case.warnings_on(pod) if event["reason"] == "Unhealthy"]
    for status in container_statuses(pod):
        for kind in kinds:
            events = [
                event
                for event in unhealthy
                if event["involvedObject"].get("fieldPath", "").endswith(f"{{{status['name']}}}")
                and unknown.message_of(event).lower().startswith(kind)
            ]
            if events:
                yield _FailingProbe(kind, pod, status, events)

"""What goes wrong with a pod after it has a node: its image, its set-up, its memory, its command."""

import re
import shlex
from collections.abc import Iterator

from devkit.clusters.profile import Profile
from devkit.core.diagnosis import Diagnosis, one_line
from devkit.core.objects import Obj, condition_holds, dig, is_bound, name_of
from devkit.why import failures, interruptions
from devkit.why.facts import WorkloadFacts

# The reasons for which a container waits, and of the events about a pod that cannot be set up.
_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError")
_SET_UP = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_SET_UP_EVENTS = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
_KUBELET_LAG = r"failed to sync \w+ cache"  # it passes by itself, within a second or two


def stuck(case: WorkloadFacts) -> Diagnosis | None:
    """Explain a pod that has a node and cannot start, if there is one."""
    for pod in filter(is_bound, case.alive):
        for status in _containers(pod):
            reason = dig(status, "state", "waiting", "reason", default="")
            message = dig(status, "state", "waiting", "message", default="")
            if reason in _IMAGE:
                image = status["image"]
                cause = f"pod {name_of(pod)} cannot get the image {image!r}: {one_line(message or reason)}"
                return Diagnosis("image", cause, _image_fix(image, case.profile))
            if reason in _SET_UP and not re.search(_KUBELET_LAG, message):
                return _not_set_up(pod, message)
        if not condition_holds(pod, "PodReadyToStartContainers"):
            for event in case.warnings_on(pod):
                if event["reason"] in _SET_UP_EVENTS and not re.search(_KUBELET_LAG, event["message"]):
                    return _not_set_up(pod, event["message"])
    return None


def pulling(case: WorkloadFacts) -> Diagnosis | None:
    """Explain a pod whose node has begun to pull an image, and has not finished."""
    for pod in case.alive:
        own = [event for event in case.pulls if event["involvedObject"].get("uid") == pod["metadata"]["uid"]]
        pulled = {event["involvedObject"].get("fieldPath") for event in own if event["reason"] == "Pulled"}
        for event in own:
            if event["involvedObject"].get("fieldPath") not in pulled:
                cause = (
                    f"it has its place, and the node of pod {name_of(pod)} is {one_line(event['message'])}"
                )
                return Diagnosis(
                    "pulling",
                    cause.replace("is Pulling", "is pulling"),
                    "wait: a large image takes minutes on each new node",
                )
    return None


def killed(case: WorkloadFacts) -> Diagnosis | None:
    """Explain a pod that its node ended, if there is one."""
    for pod in case.suspects:
        for event in case.warnings_on(pod):
            if event["reason"] == failures.HOST_MEMORY_LOW:
                return interruptions.host_memory(event)
        message = dig(pod, "status", "message")
        if dig(pod, "status", "phase") == "Failed" and message:
            return Diagnosis(
                "memory" if "memory" in message else "node",
                f"its node ended pod {name_of(pod)}: {one_line(message)}",
                "request what the pod really uses, or correct what the message names",
            )
        for status in _containers(pod):
            endings = [dig(status, state, "terminated", "reason") for state in ("state", "lastState")]
            if "OOMKilled" in endings:
                return _out_of_memory(pod, status)
    return None


def crash(case: WorkloadFacts) -> tuple[Obj, Obj, Obj] | None:
    """Find a crash that still matters. Returns the pod, its container's status, and how that ended."""
    for pod in case.suspects:
        # A head that was restarted has forgotten its jobs, so its earlier crash matters too.
        is_head = dig(pod, "metadata", "labels", "ray.io/node-type") == "head"
        for status in _containers(pod):
            ending = dig(status, "state", "terminated")
            if not ending and (is_head or "waiting" in status["state"]):
                ending = dig(status, "lastState", "terminated")
            if ending and ending["exitCode"]:
                return pod, status, ending
    return None


def crashed(case: WorkloadFacts) -> Diagnosis | None:
    """Explain a container that exited with an error, if there is one."""
    found = crash(case)
    if not found:
        return None
    pod, status, ending = found
    cause = f"{_where(pod, status)} exited with code {ending['exitCode']}"
    if ending["exitCode"] == failures.KILLED:
        cause += " (killed)"
    logs = f"logs {name_of(pod)} -c {status['name']}"
    if "running" in status["state"]:
        logs += " --previous"
    output = ending.get("message") or case.log
    if "exec format error" in output:
        cause += ": its image is built for another kind of processor than its node has"
        return Diagnosis("image", cause, "build the image for both, with --platform linux/amd64,linux/arm64")
    return failures.by_output(cause, output, f"read the rest with {case.kubectl(logs)}")


def _image_fix(image: str, profile: Profile) -> str:
    if not profile.pulls_images:
        return f"use {profile.image}: this cluster pulls no images"
    if profile.runs_path:
        return f"correct the image's name, or run `devkit load {shlex.quote(image)}`"
    return "correct the image's name, or add imagePullSecrets if its registry is private"


def _out_of_memory(pod: Obj, status: Obj) -> Diagnosis:
    containers = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", [])]
    container = next(each for each in containers if each["name"] == status["name"])
    limit = dig(container, "resources", "limits", "memory")
    cause = f"{_where(pod, status)} ran out of memory"
    if limit:
        return Diagnosis("memory", f"{cause} at its limit of {limit}", "raise that memory limit")
    return Diagnosis("memory", f"{cause} on a full node", "request the memory that it uses")


def _containers(pod: Obj) -> Iterator[Obj]:
    for key in ("initContainerStatuses", "containerStatuses"):
        yield from dig(pod, "status", key, default=[])


def _not_set_up(pod: Obj, message: str) -> Diagnosis:
    cause = f"pod {name_of(pod)} cannot be set up: {one_line(message)}"
    return Diagnosis("set-up", cause, "create what the message names, or take it out of the pod's spec")


def _where(pod: Obj, status: Obj) -> str:
    return f"container {status['name']!r} of pod {name_of(pod)}"

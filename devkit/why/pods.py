"""What goes wrong with a pod after it has a node: its image, its set-up, its memory, its command."""

import re
import shlex
from collections.abc import Iterator

from devkit.core.diagnosis import Diagnosis, one_line
from devkit.core.objects import Obj, condition_holds, dig, is_bound, name_of
from devkit.why import setbacks
from devkit.why.case import Case

_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError")
_SET_UP = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_SET_UP_EVENTS = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
_KUBELET_LAG = r"failed to sync \w+ cache"  # it passes by itself, within a second or two

# Errors whose own words point elsewhere: a pattern, the reason, what it means, and the fix.
_SIGNS = (
    (
        r"Failed to initialize NVML: Unknown Error",
        "gpu-lost",
        "it lost its GPUs, as containers do when systemd reloads and /dev/char lacks NVIDIA's links",
        "run `nvidia-ctk system create-dev-char-symlinks --create-all` on the host, and recreate the pod",
    ),
    (
        r"(inotify|watcher).*too many open files",
        "inotify",
        "the host has run out of inotify instances, which `ulimit -n` does not govern",
        "run `sysctl fs.inotify.max_user_instances=512` on the host",
    ),
    (
        r"object store size.*exceeds /dev/shm",
        "shared-memory",
        "Ray's object store is larger than /dev/shm",
        "lower object-store-memory, or raise the memory limit or the sizeLimit of the volume at /dev/shm",
    ),
    (
        r"shm.*No space left on device|No space left on device.*shm|insufficient shared memory"
        r"|Error while creating shared memory segment",
        "shared-memory",
        "/dev/shm is full; unless a volume is mounted there, it has 64 MB",
        "mount an emptyDir with `medium: Memory` at /dev/shm, or raise its sizeLimit",
    ),
    (
        r"CUDA (error: )?out of memory|CUBLAS_STATUS_ALLOC_FAILED",
        "memory",
        "it ran out of GPU memory",
        "lower the batch size or the sequence length, or use more GPUs;"
        " on a shared card, `nvidia-smi` shows whether another job holds the memory",
    ),
    (
        r"Duplicate GPU detected",
        "crashed",
        "NCCL was given the same card twice, as happens with time slices",
        "use the gloo backend, or give each rank a card of its own",
    ),
    (
        r"invalid device ordinal",
        "crashed",
        "it asked for a card that its pod does not have; time slices of one card count as one",
        "start one process for each card, or take the device LOCAL_RANK % torch.cuda.device_count()",
    ),
    (
        r"Failed to find C compiler",
        "crashed",
        "Triton found no C compiler",
        "install gcc in the job's image, or on the host if the job runs in embedded's own image",
    ),
    (
        r"killed due to the node running low on memory",
        "memory",
        "Ray ended a task, because its pod was running out of memory",
        "raise the memory limit of the pods, or run fewer tasks in each",
    ),
)


def stuck(case: Case) -> Diagnosis | None:
    """A pod that cannot start."""
    for pod in filter(is_bound, case.alive):
        for status in _containers(pod):
            reason, message = (
                dig(status, "state", "waiting", key, default="") for key in ("reason", "message")
            )
            if reason in _IMAGE:
                fix = "correct the image's name, or add imagePullSecrets if its registry is private"
                if case.profile.runs_path:
                    fix = f"correct the image's name, or run `devkit load {shlex.quote(status['image'])}`"
                if not case.profile.pulls_images:
                    fix = f"use {case.profile.image}: this cluster pulls no images"
                cause = f"pod {name_of(pod)} cannot get the image {status['image']!r}"
                return Diagnosis("image", f"{cause}: {one_line(message or reason)}", fix)
            if reason in _SET_UP:
                return _not_set_up(pod, message)
        if not condition_holds(pod, "PodReadyToStartContainers"):
            for event in case.warnings_on(pod):
                if event["reason"] in _SET_UP_EVENTS and not re.search(_KUBELET_LAG, event["message"]):
                    return _not_set_up(pod, event["message"])
    return None


def killed(case: Case) -> Diagnosis | None:
    """A pod that its node ended."""
    for pod in case.suspects:
        for event in case.warnings_on(pod):
            if event["reason"] == setbacks.HOST_MEMORY_LOW:
                return setbacks.host_memory(event)
        if dig(pod, "status", "phase") == "Failed" and (message := dig(pod, "status", "message")):
            fix = "request what the pod really uses, or correct what the message names"
            reason = "memory" if "memory" in message else "node"
            return Diagnosis(reason, f"its node ended pod {name_of(pod)}: {one_line(message)}", fix)
        for status in _containers(pod):
            if "OOMKilled" in (
                dig(status, state, "terminated", "reason") for state in ("state", "lastState")
            ):
                specs = (*pod["spec"]["containers"], *pod["spec"].get("initContainers", []))
                limits = {spec["name"]: dig(spec, "resources", "limits", "memory") for spec in specs}
                limit = limits[status["name"]]
                cause = f"{_where(pod, status)} ran out of memory"
                if limit:
                    return Diagnosis("memory", f"{cause} at its limit of {limit}", "raise that memory limit")
                return Diagnosis("memory", f"{cause} on a full node", "request the memory that it uses")
    return None


def crash(case: Case) -> tuple[Obj, Obj, Obj] | None:
    """The pod, the container's status, and the termination of a crash that still matters."""
    for pod in case.suspects:
        is_head = dig(pod, "metadata", "labels", "ray.io/node-type") == "head"  # a new head forgets its jobs
        for status in _containers(pod):
            ending = dig(status, "state", "terminated")
            if not ending and (is_head or "waiting" in status["state"]):
                ending = dig(status, "lastState", "terminated")
            if ending and ending["exitCode"]:
                return pod, status, ending
    return None


def crashed(case: Case) -> Diagnosis | None:
    if not (found := crash(case)):
        return None
    pod, status, ending = found
    output = ending.get("message") or case.log
    cause = f"{_where(pod, status)} exited with code {ending['exitCode']}"
    cause += " (killed)" if ending["exitCode"] == 137 else ""
    logs = f"logs {name_of(pod)} -c {status['name']}" + (
        " --previous" if "running" in status["state"] else ""
    )
    return by_output(cause, output, f"read the rest with {case.kubectl(logs)}")


def by_output(cause: str, output: str, fix: str) -> Diagnosis:
    """Add to `cause` what the program's last words mean, or else the words."""
    if known := known_error(cause, output):
        return known
    last = one_line(output.strip().rpartition("\n")[2])
    return Diagnosis("crashed", f"{cause}: {last}" if last else cause, fix)


def known_error(cause: str, output: str) -> Diagnosis | None:
    """Add to `cause` the meaning of a well-known error, if the output has one."""
    for pattern, reason, meaning, cure in _SIGNS:
        if re.search(pattern, output, re.IGNORECASE):
            return Diagnosis(reason, f"{cause}: {meaning}", cure)
    return None


def _containers(pod: Obj) -> Iterator[Obj]:
    for key in ("initContainerStatuses", "containerStatuses"):
        yield from dig(pod, "status", key, default=[])


def _not_set_up(pod: Obj, message: str) -> Diagnosis:
    cause = f"pod {name_of(pod)} cannot be set up: {one_line(message)}"
    return Diagnosis("set-up", cause, "create what the message names, or take it out of the pod's spec")


def _where(pod: Obj, status: Obj) -> str:
    return f"container {status['name']!r} of pod {name_of(pod)}"

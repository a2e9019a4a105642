"""Rules for every workload, whoever schedules it: names, resources and shared memory."""

import re
from collections.abc import Iterator

from devkit.core.objects import GPU, Obj, dig
from devkit.core.units import quantity
from devkit.lint.findings import Fault, LintContext, error, warning
from devkit.queues.gangs import RAY_KINDS, Keys, Member, members_of

_LONGEST_NAME = {"RayJob": 47, "RayCluster": 53, "Job": 63, "Queue": 63}  # the last two go into labels
_RAY_NAME = r"[a-z]([-a-z0-9]*[a-z0-9])?"
_NAME = r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?"
_DIVISIBLE = ("cpu", "memory", "ephemeral-storage")
_ROUNDING = 1 + 1e-12  # one amount written in two units may differ by this factor


def naming(obj: Obj) -> Iterator[Fault]:
    """Check that an object has a name, and one that is valid for its kind."""
    kind = obj["kind"]
    keys = ("metadata", "name")
    name = dig(obj, *keys)
    prefix = dig(obj, "metadata", "generateName")
    if not name and (not prefix or kind == "Queue"):
        yield error(keys, "metadata.name is missing", "add it")
        return
    name = name or f"{prefix[:58]}xxxxx"  # like the name that the API server would generate
    longest = _LONGEST_NAME.get(kind, 253)
    if len(name) > longest:
        message = f"its name is too long: {len(name)} characters, and a {kind} may have {longest}"
        yield error(keys, message, "shorten metadata.name")
    if not re.fullmatch(_RAY_NAME if kind in RAY_KINDS else _NAME, name):
        first = "a letter" if kind in RAY_KINDS else "a letter or digit"
        fix = f"use lower-case letters, digits and '-'; start with {first}, and do not end with '-'"
        yield error(keys, f"metadata.name is not a valid name for a {kind}", fix)


def check(workload: Obj, scene: LintContext) -> Iterator[Fault]:
    """Check the resources, the shared memory and the runtime class of a workload's pods."""
    for member in members_of(workload):
        for part in ("containers", "initContainers"):
            for index, container in enumerate(member.spec.get(part) or []):
                keys = (*member.keys, "spec", part, index)
                yield from _resources(container, (*keys, "resources"))
                if workload["kind"] not in RAY_KINDS:  # KubeRay mounts one
                    yield from _shared_memory(member, container, keys)
        yield from fraction(member.template, member.keys, scene.cluster.why_no_fractions)
        needed = scene.cluster.runtime_class
        if needed and member.request() and not member.spec.get("runtimeClassName"):
            message = "a pod asks for GPUs with no runtime class, and on this cluster it would see no driver"
            yield warning((*member.keys, "spec"), message, f"add runtimeClassName: {needed}")


def fraction(pod: Obj, keys: Keys, why_not: str | None) -> Iterator[Fault]:
    """Refuse a pod or template that asks for a part of a GPU, if the cluster has a reason to give none."""
    for name in ("gpu-fraction", "gpu-memory"):
        if why_not and dig(pod, "metadata", "annotations", name):
            yield error(
                (*keys, "metadata", "annotations", name),
                f"a pod asks for a GPU fraction with the annotation {name}, and can never start: {why_not}",
                f"ask for a whole {GPU}; or, on a host with a card, run `devkit down` and then"
                " `devkit up --stack charts`",
            )
            return


def _resources(container: Obj, keys: Keys) -> Iterator[Fault]:
    requests = dig(container, "resources", "requests", default={})
    limits = dig(container, "resources", "limits", default={})
    for name in {**requests, **limits}:
        request, limit = requests.get(name), limits.get(name)
        at = (*keys, "limits" if request is None else "requests", name)
        subject = f"container {container['name']!r}"
        if name in _DIVISIBLE or name.startswith("hugepages-"):
            has_both = request is not None and limit is not None
            if has_both and quantity(request) > quantity(limit) * _ROUNDING:
                message = f"{subject} requests {request} of {name}, above its limit of {limit}"
                yield error(at, message, "lower the request, or raise the limit")
        elif "/" not in name:
            fix = f"use cpu, memory, ephemeral-storage, or a full name such as {GPU}"
            yield error(at, f"{subject} asks for {name!r}, which is not a resource", fix)
        elif request is not None and (limit is None or quantity(request) != quantity(limit)):
            bound = "no limit" if limit is None else f"a limit of {limit}"
            message = f"{subject} requests {request} of {name} with {bound}; the two must be equal"
            yield error(at, message, "give the limit alone, or make both equal")
        elif quantity(limit or 0) % 1:
            fix = "ask for whole devices; KAI shares a GPU through the pod annotation gpu-fraction"
            yield error(at, f"{subject} asks for {limit} of {name}, which is not a whole number", fix)


def _shared_memory(member: Member, container: Obj, keys: Keys) -> Iterator[Fault]:
    gpus = quantity(dig(container, "resources", "limits", GPU, default=0))
    if gpus > 1 and shm_volume(member, container) is None and not member.spec.get("hostIPC"):
        yield warning(
            keys,
            f"container {container['name']!r} has several GPUs and the default 64 MB of /dev/shm, "
            "which NCCL and data loaders fill",
            "mount an emptyDir with `medium: Memory` at /dev/shm",
        )


def shm_volume(member: Member, container: Obj) -> Obj | None:
    """The volume that the container mounts at /dev/shm."""
    mounts = container.get("volumeMounts") or []
    names = [mount["name"] for mount in mounts if mount["mountPath"].rstrip("/") == "/dev/shm"]
    return next((volume for volume in member.spec.get("volumes") or [] if volume["name"] in names), None)

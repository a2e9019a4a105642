"""Rules that KubeRay and Ray apply, mostly after the API server has accepted the object."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from devkit.core import documents
from devkit.core.objects import Obj, dig
from devkit.core.units import quantity, show_bytes
from devkit.lint import shapes
from devkit.lint.findings import Fault, LintContext, error, warning
from devkit.lint.pods import shm_volume
from devkit.lint.schemas import RUNTIME_ENV
from devkit.queues.gangs import HEAD_GROUP, Keys, Member, annotation, members_of, ray_cluster_of, replicas_of
from devkit.queues.nodes import exceeds

_FATAL_STORE = 10e9  # bytes; a smaller store that does not fit moves to disk
_TOKENS_SINCE = (2, 52)
_FOUND_BY_RAY = re.compile("node:|accelerator_type:|TPU|NPU|HPU|neuron_cores")
_RESOURCE_OPTIONS = ("num-cpus", "num-gpus", "memory", "resources")
_DRIVER_KEYS = {"GPU": "entrypointNumGpus", "CPU": "entrypointNumCpus"}
# Fields and submission modes of a RayJob that KubeRay refuses together.
_INCOMPATIBLE = [
    ("clusterSelector", "SidecarMode"),
    ("submitterPodTemplate", "SidecarMode"),
    ("submitterConfig", "SidecarMode"),
    ("backoffLimit", "InteractiveMode"),
    ("backoffLimit", "clusterSelector"),
    ("suspend", "clusterSelector"),
]


def check(workload: Obj, scene: LintContext) -> Iterator[Fault]:
    """Check a RayJob or RayCluster for what KubeRay would refuse, or Ray could not run."""
    if workload["kind"] == "RayJob":
        yield from _life_cycle(workload["spec"], scene)
        yield from _runtime_env(workload["spec"])
    keys, cluster = ray_cluster_of(workload)
    if not cluster:
        return
    specs = [cluster["headGroupSpec"], *(cluster.get("workerGroupSpecs") or [])]
    groups = list(zip(members_of(workload), specs, strict=True))
    yield from _worker_groups(groups[1:])
    yield from _tokens(cluster, keys)
    for member, group in groups:
        yield from _object_store(member, group)
        yield from _refused_in_a_group(member, group, cluster)
    head, _ = groups[0]
    yield from _redis(workload, head, cluster)
    nodes = [
        _ray_resources(member, group) for member, group in groups if _may_have_pods(member, group, cluster)
    ]
    yield from _driver(workload["spec"], nodes)
    yield from _custom_resources(workload["spec"], groups)


def _may_have_pods(member: Member, group: Obj, cluster: Obj) -> bool:
    _, _, most = replicas_of(group)
    return bool(member.pods or (cluster.get("enableInTreeAutoscaling") and most))


def _life_cycle(spec: Obj, scene: LintContext) -> Iterator[Fault]:
    mode = spec.get("submissionMode") or "K8sJobMode"
    if not spec.get("rayClusterSpec") and not spec.get("clusterSelector"):
        yield error(("spec",), "it has no cluster to run on", "add rayClusterSpec or clusterSelector")
    if not spec.get("shutdownAfterJobFinishes"):
        for key in filter(spec.get, ["ttlSecondsAfterFinished", "suspend"]):
            message = f"KubeRay refuses {key} unless shutdownAfterJobFinishes is true"
            yield error(
                ("spec", key), message, "set shutdownAfterJobFinishes: true, which also frees the GPUs"
            )
    if mode == "K8sJobMode" and scene.kuberay_plugin:
        yield error(
            ("spec", "submissionMode"),
            "KubeRay's KAI plug-in refuses submissionMode K8sJobMode, the default, and makes no pods",
            "set submissionMode to SidecarMode or HTTPMode",
        )

    in_use = {mode} | {key for key, value in spec.items() if value}
    for one, other in _INCOMPATIBLE:
        if {one, other} <= in_use:
            yield error(("spec", one), f"KubeRay refuses {one} together with {other}", "drop one of them")
    restart = ("rayClusterSpec", "headGroupSpec", "template", "spec", "restartPolicy")
    if mode == "SidecarMode" and (dig(spec, *restart) or "Never") != "Never":
        yield error(("spec", *restart), "in SidecarMode the head's restartPolicy must be Never", "remove it")


def _runtime_env(spec: Obj) -> Iterator[Fault]:
    """Check runtimeEnvYAML. It is YAML within a string, so the API server never looks at it."""
    keys = ("spec", "runtimeEnvYAML")
    try:
        parsed = documents.parse(spec.get("runtimeEnvYAML") or "", "runtimeEnvYAML")
    except documents.DocumentError as problem:
        yield error((*keys, problem.line), f"runtimeEnvYAML: {problem.cause}", problem.fix)
        return
    if not parsed:
        return
    runtime_env = parsed[0]
    for fault in shapes.check(runtime_env, RUNTIME_ENV):
        at = (*keys, documents.line_of(runtime_env, *fault.keys))
        yield replace(fault, keys=at, message=f"runtimeEnvYAML: {fault.message}")


def _worker_groups(groups: list[tuple[Member, Obj]]) -> Iterator[Fault]:
    names = {HEAD_GROUP}
    for member, group in groups:
        keys = member.keys[:-1]
        if member.name in names:
            message = (
                f"duplicate groupName {member.name!r}: KubeRay would make and delete its pods without end"
            )
            yield error((*keys, "groupName"), message, "give each group a name of its own")
        names.add(member.name)
        least, _, most = replicas_of(group)
        if least > most:
            message = f"group {member.name!r} has minReplicas {least}, above its maxReplicas {most}"
            yield error((*keys, "minReplicas"), message, "lower minReplicas, or raise maxReplicas")


def _tokens(cluster: Obj, keys: Keys) -> Iterator[Fault]:
    version = tuple(map(int, re.findall(r"\d{1,9}", cluster.get("rayVersion") or "")[:2]))
    if dig(cluster, "authOptions", "mode") == "token" and version < _TOKENS_SINCE:
        message = "KubeRay refuses token authentication unless rayVersion is 2.52.0 or later"
        yield error((*keys, "authOptions"), message, "set rayVersion to that of the image")


def _refused_in_a_group(member: Member, group: Obj, cluster: Obj) -> Iterator[Fault]:
    keys = (*member.keys[:-1], "rayStartParams")
    options = group.get("rayStartParams") or {}
    for key in _RESOURCE_OPTIONS:
        if options.get(key) and group.get("resources"):
            message = f"KubeRay refuses {key} in rayStartParams together with the group's resources"
            yield error((*keys, key), message, "state them in one place")
    if "labels" in options:
        yield error((*keys, "labels"), "KubeRay refuses labels in rayStartParams", "use the group's `labels`")
    scales_by_v2 = (
        cluster.get("enableInTreeAutoscaling") and dig(cluster, "autoscalerOptions", "version") == "v2"
    )
    if scales_by_v2 and (member.spec.get("restartPolicy") or "Never") != "Never":
        message = "with autoscaler v2 the restartPolicy must be Never"
        yield error((*member.keys, "spec", "restartPolicy"), message, "remove it")


def _redis(workload: Obj, head: Member, cluster: Obj) -> Iterator[Fault]:
    tolerant = cluster.get("gcsFaultToleranceOptions") or annotation(workload, "ray.io/ft-enabled")
    for index, variable in enumerate(head.spec["containers"][0].get("env") or []):
        if dig(variable, "name") == "RAY_REDIS_ADDRESS" and not tolerant:
            yield error(
                (*head.keys, "spec", "containers", 0, "env", index),
                "KubeRay refuses RAY_REDIS_ADDRESS without fault tolerance",
                "move the address to gcsFaultToleranceOptions.redisAddress",
            )


def _object_store(member: Member, group: Obj) -> Iterator[Fault]:
    stated = dig(group, "rayStartParams", "object-store-memory")
    if stated is None or "$" in stated:  # a shell expands it
        return
    keys = (*member.keys[:-1], "rayStartParams", "object-store-memory")
    if not re.fullmatch(r"\d[\d_]{0,25}", stated):
        yield error(keys, f"object-store-memory is {stated!r}, but Ray takes plain bytes", "write the bytes")
        return
    container = member.spec["containers"][0]
    limit = dig(container, "resources", "limits", "memory")
    store = int(stated.replace("_", ""))
    room = _shm_size(member, container)
    if store <= room:
        return
    sizes = f"sets object-store-memory to {show_bytes(store)}, and its /dev/shm holds {show_bytes(room)}"
    fix = "shrink the store, or raise the memory limit and any sizeLimit of the /dev/shm volume"
    if store > _FATAL_STORE or (limit and store > quantity(limit)):
        yield error(keys, f"group {member.name!r} {sizes}: Ray will not start", fix)
    else:
        yield warning(keys, f"group {member.name!r} {sizes}: Ray will keep objects on disk, slowly", fix)


def _shm_size(member: Member, container: Obj) -> float:
    """The bytes that the container's /dev/shm holds; infinite if the manifest does not tell."""
    limit = dig(container, "resources", "limits", "memory")
    volume = shm_volume(member, container)
    if volume is None:  # KubeRay mounts one of this size
        bounds = [limit or dig(container, "resources", "requests", "memory")]
    elif dig(volume, "emptyDir", "medium"):
        bounds = [limit, dig(volume, "emptyDir", "sizeLimit")]
    else:
        bounds = []
    return min((quantity(bound) for bound in bounds if bound), default=math.inf)


def _ray_resources(member: Member, group: Obj) -> dict[str, float]:
    """The GPUs and CPUs that one pod offers to Ray; infinite where only the running pod can tell."""
    resources = dig(member.spec["containers"][0], "resources", default={})
    limits = resources.get("limits") or {}
    gpus = sum(quantity(count or 0) for name, count in limits.items() if re.search(r"gpu$|/mig-", name))
    cpus = limits.get("cpu") or dig(resources, "requests", "cpu")
    if not gpus and member.request():  # it asks for a fraction of one
        gpus = math.inf
    offered = {"GPU": gpus, "CPU": math.ceil(quantity(cpus)) if cpus else math.inf}

    # What the group states overrules what Ray would find in the container.
    stated = {
        "GPU": dig(group, "rayStartParams", "num-gpus"),
        "CPU": dig(group, "rayStartParams", "num-cpus"),
    }
    for name, count in (group.get("resources") or {}).items():
        stated[_ray_name(name)] = count
    return offered | {name: _amount(count) for name, count in stated.items() if count is not None}


def _ray_name(resource: str) -> str:
    if resource.lower().endswith("gpu"):
        return "GPU"
    return "CPU" if resource.lower() == "cpu" else resource


def _amount(text: str) -> float:
    try:
        return quantity(text)
    except ValueError:
        return math.inf


def _driver(spec: Obj, nodes: list[dict[str, float]]) -> Iterator[Fault]:
    """Check that one pod offers all that the driver reserves, since the driver is one process."""
    wanted = {name: spec.get(key) or 0 for name, key in _DRIVER_KEYS.items()}
    for name, count in wanted.items():
        key = _DRIVER_KEYS[name]
        most = max(node[name] for node in nodes)
        if exceeds(count, most):
            message = f"{key} is {count:g}, and the largest pod offers {most:g}: the driver would never start"
            yield error(("spec", key), message, "lower it: the driver runs in one pod, whatever the total")
            return
    if not any(all(node[name] >= count for name, count in wanted.items()) for node in nodes):
        message = (
            "no one pod offers both entrypointNumGpus and entrypointNumCpus: the driver would never start"
        )
        yield error(("spec", "entrypointNumCpus"), message, "lower one of them")


def _custom_resources(spec: Obj, groups: list[tuple[Member, Obj]]) -> Iterator[Fault]:
    keys = ("spec", "entrypointResources")
    wanted = _json(spec.get("entrypointResources") or "{}")
    if not isinstance(wanted, dict):
        yield error(keys, "entrypointResources is not a JSON object", """write it like '{"name": 1}'""")
        return
    # A group's resources, its rayStartParams, a variable or a command may each declare one.
    declared = repr([group for _, group in groups]) if wanted else ""
    for name in wanted:
        if name not in declared and not _FOUND_BY_RAY.match(name):
            message = f"no group declares {name!r}, which the driver reserves: it would never start"
            yield warning(keys, message, "add it to a group's `resources`, or drop it")


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None

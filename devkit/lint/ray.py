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
from devkit.lint.findings import Fault, Scene, error, exceeds, warning
from devkit.lint.pods import shm_volume
from devkit.lint.schemas import RUNTIME_ENV
from devkit.queues.gangs import HEAD_GROUP, Keys, Member, annotation, members_of, ray_cluster_of, replicas_of

_FATAL_STORE = 10e9  # bytes; a smaller store that does not fit moves to disk
_TOKENS_SINCE = (2, 52)
_FOUND_BY_RAY = re.compile("node:|accelerator_type:|TPU|NPU|HPU|neuron_cores")
_RESOURCE_OPTIONS = ("num-cpus", "num-gpus", "memory", "resources")


def check(workload: Obj, scene: Scene) -> Iterator[Fault]:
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
    yield from _redis(workload, groups[0][0], cluster)
    scales = cluster.get("enableInTreeAutoscaling")
    nodes = [_ray_resources(m, group) for m, group in groups if m.pods or (scales and replicas_of(group)[2])]
    yield from _driver(workload["spec"], nodes)
    yield from _custom_resources(workload["spec"], groups)


def _life_cycle(spec: Obj, scene: Scene) -> Iterator[Fault]:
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

    in_use = {mode, *filter(spec.get, spec)}
    for one, other in [
        ("clusterSelector", "SidecarMode"),
        ("submitterPodTemplate", "SidecarMode"),
        ("submitterConfig", "SidecarMode"),
        ("backoffLimit", "InteractiveMode"),
        ("backoffLimit", "clusterSelector"),
        ("suspend", "clusterSelector"),
    ]:
        if {one, other} <= in_use:
            yield error(("spec", one), f"KubeRay refuses {one} together with {other}", "drop one of them")
    restart = ("rayClusterSpec", "headGroupSpec", "template", "spec", "restartPolicy")
    if mode == "SidecarMode" and (dig(spec, *restart) or "Never") != "Never":
        yield error(("spec", *restart), "in SidecarMode the head's restartPolicy must be Never", "remove it")


def _runtime_env(spec: Obj) -> Iterator[Fault]:
    """It is YAML within a string, so the API server never looks at it."""
    keys = ("spec", "runtimeEnvYAML")
    try:
        parsed = documents.parse(spec.get("runtimeEnvYAML") or "", "runtimeEnvYAML")
    except documents.DocumentError as problem:
        yield error((*keys, problem.line), f"runtimeEnvYAML: {problem.cause}", problem.fix)
        return
    for runtime_env in parsed[:1]:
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
    keys, options = (*member.keys[:-1], "rayStartParams"), group.get("rayStartParams") or {}
    for key in filter(options.get, _RESOURCE_OPTIONS if group.get("resources") else ()):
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
    volume = shm_volume(member, container)
    if volume is None:
        sizes = [limit or dig(container, "resources", "requests", "memory")]
    else:
        sizes = [limit, dig(volume, "emptyDir", "sizeLimit")] if dig(volume, "emptyDir", "medium") else []
    store, room = int(stated.replace("_", "")), min(map(quantity, filter(None, sizes)), default=math.inf)
    if store > room:
        fatal = store > _FATAL_STORE or (limit and store > quantity(limit))
        yield (error if fatal else warning)(
            keys,
            f"group {member.name!r} sets object-store-memory to {show_bytes(store)}, and its /dev/shm holds "
            f"{show_bytes(room)}: Ray {'will not start' if fatal else 'will keep objects on disk, slowly'}",
            "shrink the store, or raise the memory limit and any sizeLimit of the /dev/shm volume",
        )


def _ray_resources(member: Member, group: Obj) -> dict[str, float]:
    """The GPUs and CPUs that one pod offers to Ray; infinite where only the running pod can tell."""
    resources = dig(member.spec["containers"][0], "resources", default={})
    limits = resources.get("limits") or {}
    gpus = sum(quantity(count or 0) for name, count in limits.items() if re.search(r"gpu$|/mig-", name))
    cpus = limits.get("cpu") or dig(resources, "requests", "cpu")
    offered = {"GPU": gpus or (math.inf if member.request() else 0), "CPU": math.inf}
    if cpus:
        offered["CPU"] = math.ceil(quantity(cpus))
    stated = {name: dig(group, "rayStartParams", f"num-{name.lower()}s") for name in offered}
    for name, count in (group.get("resources") or {}).items():
        stated["GPU" if name.lower().endswith("gpu") else "CPU" if name.lower() == "cpu" else name] = count
    return offered | {name: _amount(count) for name, count in stated.items() if count is not None}


def _amount(text: str) -> float:
    try:
        return quantity(text)
    except ValueError:
        return math.inf


def _driver(spec: Obj, nodes: list[dict[str, float]]) -> Iterator[Fault]:
    """The driver is one process, so what it reserves must be on one pod."""
    wanted = {name: spec.get(f"entrypointNum{name.title()}s") or 0 for name in ("GPU", "CPU")}
    for name, count in wanted.items():
        key, most = f"entrypointNum{name.title()}s", max(node[name] for node in nodes)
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
    keys, wanted = ("spec", "entrypointResources"), _json(spec.get("entrypointResources") or "{}")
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

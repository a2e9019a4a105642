"""The shape of each kind that lint knows, as of KAI 0.16 and KubeRay 1.6.

Every field that a rule reads is here, so rules never meet a wrong type.
"""

import difflib
from typing import Any

from devkit.core.objects import Obj
from devkit.core.units import duration, quantity
from devkit.lint.shapes import (
    Complaint,
    Fields,
    ListOf,
    Shape,
    amount,
    boolean,
    is_number,
    number,
    one_of,
    parsed_by,
    text,
)
from devkit.queues.gangs import MIN_MEMBER_ANNOTATION, PREEMPTIBILITY, PREEMPTIBILITY_LABEL
from devkit.queues.tree import API_VERSION, RESOURCES, Resource

_COUNT = number(0, whole=True)
_POSITIVE = number(1, whole=True)
_INTEGER = number(-(2**31), whole=True)
_TEXTS = Fields({}, others=text)
_DURATION = parsed_by(duration, "a duration such as 90s, 15m or 4h (there is no unit for days)")
_NUMERAL = parsed_by(int, "text that holds a whole number above 0", least=1)


def _closed(known: dict[str, Shape], unread: str = "", *, required: tuple[str, ...] = ()) -> Fields:
    """A mapping with no keys but the `known` ones, and those in `unread`, whose values go unchecked."""
    return Fields(known | dict.fromkeys(unread.split()), required, closed=True)


_METADATA = _closed(
    {
        **dict.fromkeys(["name", "generateName", "namespace", "creationTimestamp"], text),
        "labels": Fields({PREEMPTIBILITY_LABEL: one_of(*PREEMPTIBILITY)}, others=text),
        "annotations": Fields(
            {
                MIN_MEMBER_ANNOTATION: _NUMERAL,
                "gpu-fraction": parsed_by(float, 'text that holds a number, such as "0.5"'),
                "gpu-fraction-num-devices": _NUMERAL,
            },
            others=text,
        ),
    },
    "uid resourceVersion generation selfLink finalizers ownerReferences managedFields "
    "deletionTimestamp deletionGracePeriodSeconds",
)


def _object(spec: Fields, version: Shape = text) -> Fields:
    known = {"apiVersion": version, "metadata": _METADATA, "spec": spec}
    return _closed(known, "kind status", required=tuple(known))


def _budget(resource: Resource) -> Fields:
    def bound(value: Any) -> Complaint:
        if is_number(value):
            return None if value >= 0 or value == -1 else ("0 or more, or -1", "write -1 for unlimited")
        expected = f"a plain number of {resource.unit}"
        try:
            converted = quantity(value) / (resource.scale if str(value)[-1].isalpha() else 1)
        except ValueError:
            return expected, "write a number with no unit, or -1 for unlimited"
        shown = f"{converted:g}" if resource.scale == 1 else f"{converted:.0f}"
        return f"{expected} ({shown})", f"write {shown}, with no quotes"

    return _closed({"quota": bound, "limit": bound, "overQuotaWeight": number(0)})


_QUEUE = _closed(
    {
        "displayName": text,
        "parentQueue": text,
        "priority": _INTEGER,
        "preemptMinRuntime": _DURATION,
        "reclaimMinRuntime": _DURATION,
        "resources": _closed({name: _budget(resource) for name, resource in RESOURCES.items()}),
    },
    required=("resources",),
)

_AMOUNTS = Fields({}, others=amount)
_REQUIREMENTS = _closed({"requests": _AMOUNTS, "limits": _AMOUNTS}, "claims")
_CONTAINER = Fields(
    {
        "name": text,
        "image": text,
        "command": ListOf(text),
        "args": ListOf(text),
        "env": ListOf(Fields({"name": text, "value": text}, required=("name",))),
        "resources": _REQUIREMENTS,
        "volumeMounts": ListOf(Fields({"name": text, "mountPath": text}, required=("name", "mountPath"))),
    },
    required=("name",),
)
_VOLUME = Fields(
    {"name": text, "emptyDir": Fields({"medium": text, "sizeLimit": amount})}, required=("name",)
)
_POD = Fields(
    {
        **dict.fromkeys(["schedulerName", "priorityClassName", "runtimeClassName", "restartPolicy"], text),
        "containers": ListOf(_CONTAINER),
        "initContainers": ListOf(_CONTAINER),
        "volumes": ListOf(_VOLUME),
        "nodeSelector": _TEXTS,
    },
    required=("containers",),
)
_TEMPLATE = _closed({"metadata": _METADATA, "spec": _POD}, required=("spec",))
_JOB = Fields({"parallelism": _COUNT, "completions": _COUNT, "template": _TEMPLATE}, required=("template",))

_RAY_GROUP: dict[str, Shape] = {
    "template": _TEMPLATE,
    **dict.fromkeys(["rayStartParams", "resources", "labels"], _TEXTS),
}
_WORKERS = _closed(
    {
        **_RAY_GROUP,
        **dict.fromkeys(["replicas", "minReplicas", "maxReplicas", "numOfHosts"], _COUNT),
        "groupName": text,
        "suspend": boolean,
    },
    "idleTimeoutSeconds scaleStrategy",
    required=("groupName", "template"),
)
_RAY_CLUSTER = _closed(
    {
        "headGroupSpec": _closed(_RAY_GROUP, "headService enableIngress serviceType", required=("template",)),
        "workerGroupSpecs": ListOf(_WORKERS),
        "rayVersion": text,
        "enableInTreeAutoscaling": boolean,
        "autoscalerOptions": Fields({"resources": _REQUIREMENTS}),
        "authOptions": Fields({"mode": one_of("token", "disabled")}),
        "suspend": boolean,
    },
    "upgradeStrategy managedBy headServiceAnnotations gcsFaultToleranceOptions",
    required=("headGroupSpec",),
)
_RAY_JOB = _closed(
    {
        **dict.fromkeys(["entrypoint", "entrypointResources", "runtimeEnvYAML", "jobId"], text),
        **dict.fromkeys(["entrypointNumCpus", "entrypointNumGpus"], number(0)),
        **dict.fromkeys(["backoffLimit", "ttlSecondsAfterFinished"], _COUNT),
        **dict.fromkeys(["activeDeadlineSeconds", "preRunningDeadlineSeconds"], _POSITIVE),
        **dict.fromkeys(["shutdownAfterJobFinishes", "suspend"], boolean),
        **dict.fromkeys(["clusterSelector", "metadata"], _TEXTS),
        "submissionMode": one_of("K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode"),
        "rayClusterSpec": _RAY_CLUSTER,
        "submitterPodTemplate": _TEMPLATE,
    },
    "submitterConfig managedBy deletionStrategy",
)
RUNTIME_ENV = Fields({"env_vars": Fields({}, others=text)})

_POD_GROUP = Fields(
    {
        "queue": text,
        "priorityClassName": text,
        "preemptibility": one_of(*PREEMPTIBILITY, ""),
        "minMember": _COUNT,
    }
)

# Each kind's API group, and its shape.
_KINDS = {
    "Queue": ("scheduling.run.ai", _object(_QUEUE, one_of(API_VERSION))),
    "PodGroup": ("scheduling.run.ai", _object(_POD_GROUP)),
    "RayJob": ("ray.io", _object(_RAY_JOB, one_of("ray.io/v1", "ray.io/v1alpha1"))),
    "RayCluster": ("ray.io", _object(_RAY_CLUSTER, one_of("ray.io/v1", "ray.io/v1alpha1"))),
    "Job": ("batch", _object(_JOB, one_of("batch/v1"))),
    "Pod": ("v1", _object(_POD)),
    "PriorityClass": ("scheduling.k8s.io", Fields({"metadata": _METADATA, "value": _INTEGER}, ("metadata",))),
}


def shape_of(obj: Obj) -> Fields | None:
    """The shape that an object must have, or None if lint does not know its kind.

    Another project's kind of the same name is not known. A misspelt kind gets a shape that reports it.
    """
    stated = obj.get("apiVersion")
    stated_group = stated.partition("/")[0] if isinstance(stated, str) else ""
    if obj["kind"] in _KINDS:
        group, shape = _KINDS[obj["kind"]]
        of_another_project = "." in stated_group and stated_group not in (group, "kai.scheduler")
        return None if of_another_project else shape
    kinds = {kind.lower(): kind for kind, (group, _) in _KINDS.items() if group == stated_group}
    misspelt = difflib.get_close_matches(obj["kind"].lower(), kinds, cutoff=0.8)
    return Fields({"kind": one_of(kinds[misspelt[0]])}) if misspelt else None

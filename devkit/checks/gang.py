"""A gang is bound whole or not at all."""

import math

from devkit.checks.sandbox import Sandbox
from devkit.clusters import builders
from devkit.core import pins
from devkit.core.objects import QUEUE_LABEL, Obj
from devkit.core.units import counted

_MOST_PODS = 8


def run(box: Sandbox) -> None:
    gpus = box.gpus(least=2)
    each = math.ceil(gpus / _MOST_PODS)
    fit = gpus // each
    # The cap admits the large gang, so that what stops it is the node and not a limit.
    (queue,) = box.queues((fit + 1) * each, gangs=0)

    large = box.start_gang("large", queue, fit + 1, each)
    large_ray = _start_ray_cluster(box, "large-ray", queue, fit + 1, each)
    reason, ray_reason = box.refusal(large), box.refusal(large_ray)
    most = max(box.bound_counts(large, large_ray))
    box.claim(
        most == 0,
        f"a gang of {fit + 1} pods on {counted(gpus, 'GPU')} bound none. KAI: {reason}",
        otherwise=f"gangs that cannot fit bound {counted(most, 'pod')}",
    )
    box.claim(
        most == 0, f"a RayCluster with numOfHosts {fit + 1} bound none, not even its head. KAI: {ray_reason}"
    )
    box.remove(large, large_ray)

    control = f"{box.name}-control"
    spec = box.idle_pod(each, scheduler="default-scheduler")
    box.create(
        *(
            builders.pod(f"control-{n}", box.namespace, spec, group=control, queue=queue)
            for n in range(fit + 1)
        )
    )
    box.claim(
        box.binds(control, fit), f"control: the default scheduler bound {fit} of the same {fit + 1} pods"
    )
    box.remove(control)

    fitting = box.start_gang("fitting", queue, fit, each)
    box.claim(box.binds(fitting, fit), f"a gang of {fit} pods was bound whole")
    box.remove(fitting)

    fitting_ray = _start_ray_cluster(box, "ray", queue, fit, each)
    box.claim(
        box.binds(fitting_ray, fit + 1), f"a RayCluster with numOfHosts {fit} was bound whole, with its head"
    )


def _start_ray_cluster(box: Sandbox, name: str, queue: str, hosts: int, gpus_each: int) -> str:
    """One replica of several hosts. KubeRay makes its pods as for any other, but they only sleep."""
    labels = {builders.GROUP_LABEL: name, QUEUE_LABEL: queue}

    def group(gpus: int) -> Obj:
        about = {"labels": labels, "annotations": {"ray.io/overwrite-container-cmd": "true"}}
        return {"rayStartParams": {}, "template": {"metadata": about, "spec": box.idle_pod(gpus)}}

    one_replica = dict.fromkeys(("replicas", "minReplicas", "maxReplicas"), 1)
    cluster = {
        "rayVersion": pins.python_version("ray"),
        "headGroupSpec": group(0),
        "workerGroupSpecs": [{"groupName": "hosts", **one_replica, "numOfHosts": hosts, **group(gpus_each)}],
    }
    about = builders.metadata(name, box.namespace, labels)
    box.create({"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": about, "spec": cluster})
    return name

"""The work that KAI has been given and has not finished."""

from collections import defaultdict

from devkit.core.objects import SCHEDULER, dig, is_bound, name_of
from devkit.queues import gangs
from devkit.queues.exposure import Job
from devkit.system.kube import Kube

_UNFINISHED = f"spec.schedulerName={SCHEDULER},status.phase!=Succeeded,status.phase!=Failed"


def jobs(kube: Kube) -> list[Job]:
    """One for each gang, in all namespaces, named after what owns it."""
    priorities = {name_of(found): found["value"] for found in kube.each("PriorityClass")}
    groups = {(group["metadata"]["namespace"], name_of(group)): group for group in kube.each("PodGroup")}
    pods: dict[tuple[str, str, bool], list[tuple[float, bool]]] = defaultdict(list)
    for pod in kube.each("Pod", fields=_UNFINISHED):
        namespace = pod["metadata"]["namespace"]
        group = groups.get((namespace, gangs.annotation(pod, gangs.POD_GROUP_ANNOTATION)))
        gang = gangs.gang_of(pod | {"kind": "Pod"}, priorities, group)
        owners = dig(group, "metadata", "ownerReferences", default=[])
        name = owners[0]["name"] if owners else name_of(group or pod)
        pods[f"{namespace}/{name}", gang.queue, gang.preemptible].append((gang.total(), is_bound(pod)))
    return [
        Job(*job, sum(gpus for gpus, bound in members if bound), sum(gpus for gpus, _ in members))
        for job, members in sorted(pods.items())
    ]

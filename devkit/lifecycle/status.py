"""Whether a cluster is ready, component by component."""

from dataclasses import dataclass

from devkit.providers.base import Component
from devkit.providers.registry import provider
from devkit.stack.cluster import Cluster, count_gpus


@dataclass(frozen=True)
class Status:
    cluster: str
    ready: bool
    provider: str
    gpus: int
    simulated_gpus: bool
    components: list[Component]
    notes: list[str]


def status(cluster: Cluster) -> Status:
    assert cluster.local
    components = provider(cluster.local.provider).components(cluster.local)
    finished = cluster.profile.provider == cluster.local.provider  # `up` stores the profile near its end
    return Status(
        cluster=cluster.name,
        ready=finished and all(component.ready or component.optional for component in components),
        provider=cluster.local.provider,
        gpus=count_gpus(cluster.kube),
        simulated_gpus=cluster.profile.simulated_gpus,
        components=components,
        notes=cluster.profile.notes if finished else ["`devkit up` has not finished"],
    )

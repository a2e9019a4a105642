"""Whether a cluster is ready, component by component."""

from dataclasses import dataclass

from devkit.clusters.cluster import Cluster, count_gpus
from devkit.providers.base import Component
from devkit.providers.registry import provider
from devkit.stack import upstream, versions


@dataclass(frozen=True)
class Status:
    """What `status` and `up` report."""

    cluster: str
    ready: bool
    provider: str
    gpus: int
    simulated_gpus: bool
    components: list[Component]
    notes: list[str]


def status(cluster: Cluster) -> Status:
    """A cluster is ready when `up` has finished and every component that jobs need is ready."""
    kube, profile, local = cluster.kube, cluster.profile, cluster.local
    finished = not local or profile.provider == local.provider  # `up` stores the profile near its end
    components = provider(local.provider).components(local) if local else []
    if finished and profile.runs_charts:
        components += upstream.components(kube)
    elif not local:
        components += upstream.apis(kube)
    outdated = {} if local else versions.too_old(kube)
    for name, found in outdated.items():  # plain jobs may well run on an old KAI
        detail = f"{found.problem}; {found.fix}"
        components.append(Component(name, "", ready=False, detail=detail, optional=found is versions.OLD_KAI))
    return Status(
        cluster=cluster.name,
        ready=finished and all(component.ready or component.optional for component in components),
        provider=local.provider if local else profile.provider,
        gpus=count_gpus(kube),
        simulated_gpus=profile.simulated_gpus,
        components=components,
        notes=profile.notes if finished else ["`devkit up` has not finished"],
    )

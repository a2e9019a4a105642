"""A cluster that a command works on: one of devkit's own, or someone else's."""

from dataclasses import dataclass, replace

from devkit.clusters import profile
from devkit.clusters.local import LocalCluster
from devkit.core.objects import Obj, allocatable, dig, takes_jobs
from devkit.system.api import Forbidden
from devkit.system.kube import Kube


@dataclass(frozen=True)
class Cluster:
    kube: Kube
    profile: profile.Profile
    local: LocalCluster | None = None

    @classmethod
    def at(cls, kube: Kube, local: LocalCluster | None = None) -> "Cluster":
        def read(name: str) -> Obj | None:
            try:
                return kube.find("ConfigMap", name, profile.NAMESPACE)
            except Forbidden:
                return None

        stored = profile.Profile.from_config_map(read(profile.NAME))
        address = dig(read(profile.OWN_PROMETHEUS), "data", "address", default=stored.prometheus)
        return cls(kube, replace(stored, prometheus=address), local)

    @property
    def name(self) -> str:
        return self.local.name if self.local else self.kube.api.context


def count_gpus(kube: Kube) -> int:
    return int(sum(allocatable(node) for node in kube.each("Node") if takes_jobs(node)))

"""A cluster that a command works on: one of devkit's own, or someone else's."""

from dataclasses import dataclass

from devkit.model import profile
from devkit.model.objects import allocatable, takes_jobs
from devkit.providers.base import LocalCluster
from devkit.system.api import Forbidden
from devkit.system.kube import Kube


@dataclass(frozen=True)
class Cluster:
    kube: Kube
    profile: profile.Profile
    local: LocalCluster | None = None

    @classmethod
    def at(cls, kube: Kube, local: LocalCluster | None = None) -> "Cluster":
        try:
            stored = kube.find("ConfigMap", profile.NAME, profile.NAMESPACE)
        except Forbidden:
            stored = None
        return cls(kube, profile.Profile.from_config_map(stored), local)

    @property
    def name(self) -> str:
        return self.local.name if self.local else self.kube.api.context


def count_gpus(kube: Kube) -> int:
    return int(sum(allocatable(node) for node in kube.each("Node") if takes_jobs(node)))

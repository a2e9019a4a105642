"""What a provider is, and devkit's record of a cluster that one has made."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Protocol

from devkit.clusters.profile import Profile
from devkit.core import paths
from devkit.core.errors import DevkitError
from devkit.core.progress import Progress
from devkit.providers.findings import Finding
from devkit.system.api import Api
from devkit.system.cache.store import Item
from devkit.system.kube import Kube

FORMAT = 1


@dataclass(frozen=True)
class LocalCluster:
    """A cluster as it was asked for. A later `up` keeps whatever it is not told to change."""

    name: str
    provider: str
    gpus: int | None = None
    mounts: dict[str, str] = field(default_factory=dict)
    reserve_memory: int | None = None
    workers: int | None = None
    simulated_gpus: bool = True
    kyverno: bool = False  # on embedded; the others always have it
    nodes: int = 0  # kwok's, for a rehearsal
    gpus_per_node: int = 8
    rack_size: int = 4
    stack: str = "processes"  # on embedded; the others always run "charts"
    prometheus: bool = True
    mirror: str | None = None  # the registry that stands in for all others

    @property
    def folder(self) -> Path:
        return paths.cluster_dir(self.name)

    @property
    def kubeconfig(self) -> Path:
        return self.folder / "kubeconfig"

    @property
    def context(self) -> str:
        return f"devkit-{self.name}"

    def connect(self) -> Kube:
        return Kube(Api(self.context, self.kubeconfig))

    def save(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        record = json.dumps({"format": FORMAT, **asdict(self)}, indent=1)
        paths.write_atomically(self.folder / "cluster.json", record)

    @classmethod
    def load(cls, name: str) -> "LocalCluster | None":
        path = paths.cluster_dir(name) / "cluster.json"
        if not path.exists():
            return None
        try:
            record = json.loads(path.read_text())
            if record["format"] > FORMAT:
                raise DevkitError(f"a newer devkit made the cluster {name!r}", fix="upgrade devkit")
            return cls(**{known.name: record[known.name] for known in fields(cls) if known.name in record})
        except (ValueError, KeyError, TypeError) as error:
            raise DevkitError(f"{path} is damaged", fix="delete that file and run `devkit up`") from error


@dataclass(frozen=True)
class Component:
    name: str
    version: str
    ready: bool
    detail: str = ""
    optional: bool = False  # the cluster is usable without it


class Provider(Protocol):
    """A module with these names. It gives a cluster an API server and nodes; helmfile adds the rest."""

    ENVIRONMENT: str  # in helmfile.yaml
    NEEDS_DEVICE_PLUGIN: bool  # its nodes offer no GPUs until that release is installed

    def examine(self, cluster: LocalCluster) -> list[Finding]:
        """Judge the host, changing and downloading nothing."""

    def check(self, cluster: LocalCluster) -> None:
        """On a fit host, refuse options that cannot be met, before they are recorded."""

    def tools(self, cluster: LocalCluster) -> list[Item]:
        """What `start` needs from the cache."""

    def start(self, cluster: LocalCluster, progress: Progress) -> Profile:
        """Bring the cluster to what was asked for, from any state, and write its kubeconfig."""

    def running(self, cluster: LocalCluster) -> bool: ...

    def components(self, cluster: LocalCluster) -> list[Component]:
        """What the provider itself runs."""

    def logs(self, cluster: LocalCluster) -> list[Path]:
        """The log files of those components."""

    def stop(self, cluster: LocalCluster) -> None:
        """End everything that `start` began. The caller removes the cluster's folder."""

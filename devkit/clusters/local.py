"""devkit's record of a cluster that it has made: cluster.json."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from devkit.core import paths
from devkit.core.errors import DevkitError
from devkit.system.api import Api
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
        """Where everything of this cluster is kept."""
        return paths.cluster_dir(self.name)

    @property
    def kubeconfig(self) -> Path:
        """Its own kubeconfig, which `up` writes."""
        return self.folder / "kubeconfig"

    @property
    def context(self) -> str:
        """The name of the one context in that kubeconfig."""
        return f"devkit-{self.name}"

    def connect(self) -> Kube:
        """Return a client for it. No request is sent yet."""
        return Kube(Api(self.context, self.kubeconfig))

    def save(self) -> None:
        """Write cluster.json."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        record = json.dumps({"format": FORMAT, **asdict(self)}, indent=1)
        paths.write_atomically(self.folder / "cluster.json", record)

    @classmethod
    def load(cls, name: str) -> "LocalCluster | None":
        """Read the record of the cluster of this name, or return None if there is none."""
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

"""The life of a local cluster: `doctor`, `up`, `load`, `images` and `down`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from devkit.api.base import PathLike, SessionBase, scoped
from devkit.core.errors import UsageError
from devkit.lifecycle import doctor, images, up
from devkit.lifecycle.connect import running_cluster
from devkit.lifecycle.doctor import HostReport
from devkit.lifecycle.images import ImageEntry, Loaded
from devkit.lifecycle.status import Status, status


@dataclass(frozen=True)
class Removal:
    cluster: str
    removed: bool  # False if there was no such cluster


@dataclass(frozen=True)
class ImageList:
    images: list[ImageEntry]
    removed: list[str]


class ClusterCommands(SessionBase):
    @scoped
    def doctor(self, *, provider: str | None = None, simulate_gpus: bool = False) -> HostReport:
        """Judge this host for each provider, and change nothing. A session on Slurm judges that cluster."""
        if self.slurm is not None:
            if provider or simulate_gpus:
                raise UsageError("--provider and --simulate-gpus are for this host", fix="leave out --slurm")
            return doctor.examine_slurm(self.slurm)
        return doctor.examine(self._settings(provider=provider, simulate_gpus=simulate_gpus or None))

    @scoped
    def up(
        self,
        *,
        provider: str | None = None,
        gpus: int | None = None,
        simulate_gpus: bool = False,
        workers: int | None = None,
        mount: Sequence[PathLike] | PathLike | None = None,
        reserve_memory: str | None = None,
        stack: str | None = None,
        mirror: str | None = None,
        kyverno: bool | None = None,
        prometheus: bool | None = None,
        nodes: int | None = None,
        gpus_per_node: int | None = None,
        rack_size: int | None = None,
        queues: PathLike | None = None,
    ) -> Status:
        """Start the cluster, or repair it, and return when it can schedule a gang.

        What is not given comes from the settings, or else from the last `up`. `kyverno=True` is
        `--with kyverno`, and False is `--without kyverno`; likewise for `prometheus`.
        """
        self._local_only("up")
        folders = [mount] if isinstance(mount, str | os.PathLike) else mount or []
        settings = self._settings(
            provider=provider,
            gpus=gpus,
            simulate_gpus=simulate_gpus or None,
            workers=workers,
            mount=[os.fspath(folder) for folder in folders],
            reserve_memory=reserve_memory,
            stack=stack,
            mirror=mirror,
            kyverno=kyverno,
            prometheus=prometheus,
            nodes=nodes,
            gpus_per_node=gpus_per_node,
            rack_size=rack_size,
        )
        return status(up.up(settings, self.progress, Path(queues) if queues else None))

    @scoped
    def down(self) -> Removal:
        """Remove the cluster and everything in it. Runs and the cache stay."""
        self._local_only("down")
        name = self._settings().cluster
        return Removal(name, up.down(name, self.progress))

    @scoped
    def load(self, image: PathLike) -> Loaded:
        """Put an image on the cluster: an archive, or a name from Docker or else from its registry."""
        self._local_only("load")
        return images.load(running_cluster(self.cluster), os.fspath(image), self.progress)

    @scoped
    def images(self, *, remove: Sequence[str] | str = ()) -> ImageList:
        """The images in the cache, once those in `remove` are gone."""
        removed = images.remove([remove] if isinstance(remove, str) else remove)
        return ImageList(images.cached(), [image.name for image in removed])

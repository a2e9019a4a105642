"""The backend that runs a job as a gang-scheduled RayJob."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property

from devkit.backends.kubernetes import admission, collect, follow, listing, submit
from devkit.clusters.cluster import Cluster
from devkit.clusters.profile import Profile
from devkit.core import documents
from devkit.core.progress import Progress
from devkit.jobs.backend import DryRun, RunWatch
from devkit.jobs.entries import Entry
from devkit.jobs.run import Outcome, Run
from devkit.jobs.spec import JobSpec


class KubernetesBackend:
    """Implements `Backend`. It connects on first use; a dry run makes do with `offline_profile`."""

    def __init__(self, connect: Callable[[], Cluster], offline_profile: Callable[[], Profile]) -> None:
        self._connect = connect
        self._offline_profile = offline_profile

    @cached_property
    def _cluster(self) -> Cluster:
        return self._connect()

    def render(self, spec: JobSpec, progress: Progress, *, stem: str | None = None) -> DryRun:
        drafted = submit.draft(spec, self._offline_profile(), stem=stem)
        admission.check_offline(drafted.manifests(), progress)
        return DryRun(drafted.job.name, drafted.objects, documents.dump(*drafted.objects))

    def start(self, spec: JobSpec, progress: Progress, *, stem: str | None = None) -> Run:
        cluster = self._cluster
        drafted = submit.draft(spec, cluster.profile, cluster.kube.api.namespace, stem=stem)
        return submit.submit(cluster, drafted, progress)

    def observe(self, run: Run) -> Outcome | None:
        return collect.refresh(self._cluster.kube, run)

    def watch(self, run: Run) -> AbstractContextManager[RunWatch]:
        return follow.watching(self._cluster, run)

    def cancel(self, run: Run, reason: str) -> Outcome:
        return collect.cancel(self._cluster.kube, run, reason)

    def entries(self) -> list[Entry]:
        return listing.entries(self._cluster)

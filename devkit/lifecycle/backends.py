"""From `--cluster` or `--context`, or from a run's record, to the backend that runs the job."""

import shlex
from dataclasses import replace

from devkit.backends.kubernetes import remotelogs
from devkit.backends.kubernetes.backend import KubernetesBackend
from devkit.clusters.cluster import Cluster
from devkit.clusters.profile import Profile
from devkit.core.errors import DevkitError, UsageError
from devkit.core.settings import Settings
from devkit.jobs.backend import Backend
from devkit.jobs.run import KUBERNETES, Run
from devkit.lifecycle.connect import connect, profile_without_asking, with_chosen_image


def backend_at(cluster: str | None, context: str | None, loaded: Settings | None = None) -> Backend:
    """The backend that the flags name. To submit, pass the `loaded` settings, which may choose the image."""

    def connected() -> Cluster:
        found = connect(cluster, context, loaded)
        if not loaded:
            return found
        return replace(found, profile=with_chosen_image(found.profile, loaded))

    def offline_profile() -> Profile:
        return with_chosen_image(profile_without_asking(cluster, context, loaded), loaded)

    namespace = loaded.namespace if loaded else None
    return KubernetesBackend(connected, offline_profile, is_foreign=context is not None, namespace=namespace)


def backend_of(run: Run, cluster: str | None, context: str | None) -> Backend:
    """The backend that a run was submitted to. `cluster` and `context` are what the user named."""
    _check_place(run, cluster, context)
    return backend_at(run.record.cluster, run.record.context)


def lacks_evidence(run: Run) -> bool:
    """Whether the run's backend may have logs or telemetry that its folder has not. It contacts nothing."""
    return run.record.backend == KUBERNETES and remotelogs.lacks_anything(run)


def cluster_of(run: Run, cluster: str | None, context: str | None) -> Cluster:
    """The Kubernetes cluster that a run was submitted to. `cluster` and `context` are what the user named."""
    _check_place(run, cluster, context)
    return connect(run.record.cluster, run.record.context)


def _check_place(run: Run, cluster: str | None, context: str | None) -> None:
    """A local cluster need not be named. Someone else's is contacted only if the user names it."""
    record = run.record
    if record.backend != KUBERNETES:
        raise DevkitError(f"{run.name} runs on {record.backend}, which is unknown here", fix="upgrade devkit")
    if context == record.context and cluster in (None, record.cluster):
        return
    flag = f"--context {shlex.quote(record.context)}" if record.context else f"--cluster {record.cluster}"
    raise UsageError(f"{run.name} is on {record.cluster or record.context}", fix=f"pass {flag}")

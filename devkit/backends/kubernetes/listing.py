"""Live and past runs."""

from dataclasses import replace

from devkit.backends.kubernetes import collect, ownership
from devkit.clusters.cluster import Cluster
from devkit.core.log import logger, passed_over
from devkit.core.objects import QUEUE_LABEL, Obj, dig, is_bound, is_leaving, moment, name_of
from devkit.jobs.entries import Entry, entry_of
from devkit.jobs.run import Run
from devkit.system.api import Forbidden, Unauthorized, Unreachable

# KubeRay's states, where devkit's word is not the same in lower case.
_STATES = {
    "Complete": "succeeded",
    "ValidationFailed": "failed",
    "Initializing": "queued",
    "Retrying": "queued",
}


def is_on(run: Run, cluster: Cluster) -> bool:
    """Whether the run was submitted to this cluster."""
    submitted_to = run.record.cluster if cluster.local else run.record.context
    return submitted_to == cluster.name


def entries(cluster: Cluster | None) -> list[Entry]:
    """Every run in DEVKIT_HOME, and the RayJobs that others have made in the cluster's namespace."""
    runs = Run.all()
    found = [_entry_of_run(run, cluster) for run in runs]
    if cluster:
        by_name = {run.name: run for run in runs}
        with passed_over("listing other people's RayJobs", Forbidden):
            for rayjob in cluster.kube.list("RayJob", cluster.kube.api.namespace):
                run = by_name.get(name_of(rayjob))
                if not run or not ownership.is_rayjob_of(run, rayjob):
                    found.append(_entry_of_rayjob(cluster, rayjob))
    return sorted(found, key=lambda entry: entry.created)


def _entry_of_run(run: Run, cluster: Cluster | None) -> Entry:
    try:
        return entry_of(run, _live_state(run, cluster))
    except (Unreachable, Unauthorized):
        raise
    except Exception as error:  # noqa: BLE001 - nothing in one run's folder may hide the other runs
        logger.debug("gave up refreshing %s", run.name, exc_info=True)
        return replace(entry_of(run), reason=f"it could not be brought up to date: {error}")


def _live_state(run: Run, cluster: Cluster | None) -> str | None:
    """Refresh the run, and return its state. None if it is over, or on another cluster."""
    if not cluster or not is_on(run, cluster) or collect.refresh(cluster.kube, run):
        return None
    pods = cluster.kube.list("Pod", run.record.namespace, labels=ownership.selector_of(run))
    if not any(is_bound(pod) and not is_leaving(pod) for pod in pods):
        return "queued"
    return "running" if run.is_in_an_attempt() else "starting"


def _entry_of_rayjob(cluster: Cluster, rayjob: Obj) -> Entry:
    state = dig(rayjob, "status", "jobDeploymentStatus") or "Initializing"
    if state == "Initializing" and _has_its_place(cluster, rayjob):
        state = "Starting"
    stopped = dig(rayjob, "status", "jobStatus") == "STOPPED"
    return Entry(
        name=name_of(rayjob),
        queue=dig(rayjob, "metadata", "labels", QUEUE_LABEL, default=""),
        state="stopped" if stopped else _STATES.get(state, state.lower()),
        created=moment(rayjob["metadata"]["creationTimestamp"]),
        reason="not submitted from here",
    )


def _has_its_place(cluster: Cluster, rayjob: Obj) -> bool:
    """Whether its pods have nodes, and so hold GPUs. KubeRay's state is the same before and after that."""
    name = dig(rayjob, "status", "rayClusterName")
    if name:
        with passed_over("listing a RayJob's pods", Forbidden):
            pods = cluster.kube.list("Pod", rayjob["metadata"]["namespace"], labels=f"ray.io/cluster={name}")
            return any(is_bound(pod) and not is_leaving(pod) for pod in pods)
    return False

"""Live and past runs."""

import contextlib
from dataclasses import dataclass

from devkit.backends.kubernetes import collect
from devkit.clusters.cluster import Cluster
from devkit.core.objects import QUEUE_LABEL, RUN_LABEL, Obj, dig, is_bound, is_leaving, moment, name_of
from devkit.jobs.run import Run
from devkit.system.api import Forbidden

_STATES = {
    "Complete": "succeeded",
    "ValidationFailed": "failed",
    "Initializing": "queued",
    "Retrying": "queued",
}


@dataclass(frozen=True)
class Entry:
    name: str
    queue: str
    state: str  # queued, starting, running, an outcome, or unknown if its cluster was not asked
    created: float
    gpus: float | None = None
    attempts: int | None = None
    reason: str = ""
    dir: str | None = None


def is_on(run: Run, cluster: Cluster) -> bool:
    return (run.record.cluster if cluster.local else run.record.context) == cluster.name


def entries(cluster: Cluster | None) -> list[Entry]:
    """Every run in DEVKIT_HOME, and the RayJobs that others have made in the cluster's namespace."""
    runs = Run.all()
    found = [_of_run(run, cluster if cluster and is_on(run, cluster) else None) for run in runs]
    if cluster:
        ours = {run.record.uid for run in runs}
        with contextlib.suppress(Forbidden):
            rayjobs = cluster.kube.list("RayJob", cluster.kube.api.namespace)
            found += [_of_rayjob(rayjob) for rayjob in rayjobs if rayjob["metadata"]["uid"] not in ours]
    return sorted(found, key=lambda entry: entry.created)


def _of_run(run: Run, cluster: Cluster | None) -> Entry:
    record = run.record
    outcome = collect.refresh(cluster.kube, run) if cluster else run.outcome
    attempts = run.attempts()
    if outcome:
        state, reason = outcome.outcome, outcome.reason
    elif not cluster:
        state = "unknown"
        reason = (
            f"it is on {f'--cluster {record.cluster}' if record.cluster else f'--context {record.context}'}"
        )
    else:
        pods = cluster.kube.list("Pod", record.namespace, labels=f"{RUN_LABEL}={run.name}")
        placed = any(is_bound(pod) and not is_leaving(pod) for pod in pods)
        begun = attempts and not attempts[-1].get("interrupted")
        state, reason = ("running" if begun else "starting") if placed else "queued", ""
    return Entry(
        run.name, record.queue, state, record.created, record.gpus, len(attempts), reason, str(run.folder)
    )


def _of_rayjob(rayjob: Obj) -> Entry:
    state = dig(rayjob, "status", "jobDeploymentStatus") or "Initializing"
    stopped = dig(rayjob, "status", "jobStatus") == "STOPPED"
    return Entry(
        name=name_of(rayjob),
        queue=dig(rayjob, "metadata", "labels", QUEUE_LABEL, default=""),
        state="stopped" if stopped else _STATES.get(state, state.lower()),
        created=moment(rayjob["metadata"]["creationTimestamp"]),
        reason="not submitted from here",
    )

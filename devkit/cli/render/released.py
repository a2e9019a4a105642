"""Functions of earlier releases that no command calls now. `devkit._moved` gives them their old paths."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from rich.text import Text

from devkit.cli.render import views
from devkit.cli.render.outlook import show as show_plan
from devkit.clusters.cluster import Cluster
from devkit.queues import live
from devkit.queues.fairshare import queue_shares
from devkit.queues.outlook import plan_job
from devkit.queues.simulation import Simulation
from devkit.queues.snapshot import Snapshot


def entries(snapshot: Snapshot) -> Iterator[dict[str, Any]]:
    """Each queue's share, as in `fairshare --json`."""
    return (asdict(share) for share in queue_shares(snapshot))


def show(cluster: Cluster, view: Callable[[Snapshot], views.View], *, watch: bool, as_json: bool) -> None:
    """Read the cluster, and print what `view` makes of it."""
    views.display(map(view, live.snapshots(cluster)), watch=watch, as_json=as_json)


def facts(cluster: Cluster, snapshot: Snapshot) -> dict[str, Any]:
    """The JSON keys that say which GPUs are not real."""
    return views.simulation_keys(Simulation.of(snapshot, cluster.profile.simulated_gpus))


def caveats(cluster: Cluster, snapshot: Snapshot) -> list[Text]:
    """The lines that say which GPUs are not real."""
    return views.simulation_notes(Simulation.of(snapshot, cluster.profile.simulated_gpus))


def outlook(
    cluster: Cluster, queue: str, gpus: int, pods: int | None, priority: str, *, kwok: bool, as_json: bool
) -> None:
    """Do what `devkit plan --queue` does."""
    plan = plan_job(
        live.snapshot(cluster),
        queue,
        gpus,
        pods=pods,
        priority_class=priority,
        kwok=kwok,
        simulated_gpus=cluster.profile.simulated_gpus,
    )
    show_plan(plan, kwok=kwok, as_json=as_json)

"""What lint reads from a live cluster."""

from devkit import lint
from devkit.clusters.cluster import Cluster
from devkit.core.objects import takes_jobs
from devkit.queues.live import list_if_allowed, queue_objects
from devkit.system.api import Forbidden


def for_lint(cluster: Cluster, *, needs_queues: bool = True) -> lint.ClusterObjects:
    """Read the objects that lint checks against. Others than the queues are left out if forbidden."""
    try:
        queues = queue_objects(cluster)
    except Forbidden:
        if needs_queues:
            raise
        queues = None
    return lint.ClusterObjects(
        queues=queues or [],
        knows_queues=queues is not None,
        may_grow=not cluster.local,
        nodes=[node for node in list_if_allowed(cluster.kube, "Node") if takes_jobs(node)],
        priority_classes=list_if_allowed(cluster.kube, "PriorityClass"),
        runtime_class=cluster.profile.runtime_class,
        why_no_fractions=cluster.profile.why_no_fractions(),
    )

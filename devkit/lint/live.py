"""What lint reads from a live cluster."""

from devkit import lint
from devkit.clusters.cluster import Cluster
from devkit.core.objects import takes_jobs
from devkit.queues.live import list_if_allowed, queue_objects


def for_lint(cluster: Cluster) -> lint.ClusterObjects:
    """Read the objects that lint checks against. Nodes and priority classes are left out if forbidden."""
    return lint.ClusterObjects(
        queues=queue_objects(cluster),
        nodes=[node for node in list_if_allowed(cluster.kube, "Node") if takes_jobs(node)],
        priority_classes=list_if_allowed(cluster.kube, "PriorityClass"),
        runtime_class=cluster.profile.runtime_class,
        why_no_fractions=cluster.profile.why_no_fractions(),
    )

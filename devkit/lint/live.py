"""What lint reads from a live cluster."""

from devkit import lint
from devkit.clusters.cluster import Cluster
from devkit.core.log import passed_over
from devkit.core.objects import takes_jobs
from devkit.queues.live import list_if_allowed, queue_objects
from devkit.system.api import Forbidden


def for_lint(cluster: Cluster) -> lint.ClusterObjects:
    """Read the objects that lint checks against. Those that the login may not list are left out."""
    queues = None
    with passed_over("listing the queues", Forbidden):
        queues = queue_objects(cluster)
    return lint.ClusterObjects(
        queues=queues or [],
        knows_queues=queues is not None,
        may_grow=not cluster.local,
        nodes=[node for node in list_if_allowed(cluster.kube, "Node") if takes_jobs(node)],
        priority_classes=list_if_allowed(cluster.kube, "PriorityClass"),
        runtime_class=cluster.profile.runtime_class,
        why_no_fractions=cluster.profile.why_no_fractions(),
    )

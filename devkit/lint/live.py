"""What lint reads from a live cluster."""

from devkit import lint
from devkit.clusters.cluster import Cluster
from devkit.core.objects import takes_jobs
from devkit.queues.live import list_if_allowed, queue_objects
from devkit.system.api import Forbidden


def for_lint(cluster: Cluster, *, to_submit: bool = False) -> lint.ClusterObjects:
    """Read the objects that lint checks against. Nodes and priority classes are left out if forbidden.

    `to_submit` lets a job go ahead whose queues may not be read, or whose nodes may yet be added.
    """
    try:
        queues = queue_objects(cluster)
    except Forbidden:
        if not to_submit:
            raise
        queues = None
    return lint.ClusterObjects(
        queues=queues or [],
        knows_queues=queues is not None,
        may_grow=to_submit and not cluster.local,
        nodes=[node for node in list_if_allowed(cluster.kube, "Node") if takes_jobs(node)],
        priority_classes=list_if_allowed(cluster.kube, "PriorityClass"),
        runtime_class=cluster.profile.runtime_class,
        why_no_fractions=cluster.profile.why_no_fractions(),
    )

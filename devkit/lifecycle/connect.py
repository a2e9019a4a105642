"""From `--cluster` or `--context` to a cluster that answers."""

from devkit.core import paths, settings
from devkit.core.errors import DevkitError, UsageError
from devkit.providers.base import LocalCluster
from devkit.providers.registry import provider
from devkit.stack.cluster import Cluster
from devkit.system.api import Api, Unreachable
from devkit.system.kube import Kube


def local_cluster(name: str | None) -> LocalCluster:
    """The cluster that the flag, or else the settings, name."""
    name = settings.load(cluster=name).cluster
    if found := LocalCluster.load(name):
        return found
    others = sorted(record.parent.name for record in paths.home().glob("clusters/*/cluster.json"))
    choice = f", or pass --cluster with one of: {', '.join(others)}" if others else ""
    raise DevkitError(f"there is no cluster named {name!r}", fix=f"run `{up_command(name)}`{choice}")


def running_cluster(name: str | None) -> LocalCluster:
    local = local_cluster(name)
    if not local.kubeconfig.exists() or not provider(local.provider).running(local):
        raise not_running(local)
    return local


def connect(name: str | None, context: str | None = None) -> Cluster:
    if context is not None:
        if name is not None:
            raise UsageError("--cluster and --context each name a cluster", fix="pass only one of them")
        return Cluster.at(Kube(Api(context)))
    local = local_cluster(name)
    if not local.kubeconfig.exists():
        raise not_running(local)
    try:
        return Cluster.at(local.connect(), local)
    except Unreachable as error:
        raise not_running(local) from error


def not_running(local: LocalCluster) -> DevkitError:
    return DevkitError(f"the cluster {local.name!r} is not running", fix=f"run `{up_command(local.name)}`")


def up_command(name: str) -> str:
    return "devkit up" if name == settings.Settings().cluster else f"devkit up --cluster {name}"

"""What a cluster's nodes are made with. Docker fixes all of it when it creates their containers."""

import hashlib
import json

from devkit.clusters import profile
from devkit.clusters.local import LocalCluster
from devkit.core import paths
from devkit.core.errors import UsageError
from devkit.core.objects import Obj
from devkit.core.units import counted
from devkit.providers import gpus
from devkit.system.cache import model
from devkit.system.gpus import spread


def name(cluster: LocalCluster) -> str:
    """kind's name for the cluster. Docker has one set of names for all users and all their homes."""
    return f"{cluster.name}-{hashlib.sha256(bytes(paths.home())).hexdigest()[:6]}"


def workers(cluster: LocalCluster) -> list[str]:
    """The names that kind gives the workers' containers and Nodes."""
    numbers = ["", *range(2, (cluster.workers or 1) + 1)]
    return [f"{name(cluster)}-worker{number}" for number in numbers]


def values(cluster: LocalCluster) -> Obj:
    """The values for cluster/kind/nvkind.yaml.tmpl."""
    folders = {profile.RUNS_PATH: str(paths.runs_dir()), profile.MODEL_PATH: str(model.item().path)}
    folders |= dict(sorted(cluster.mounts.items()))
    with_colon = [path for pair in folders.items() for path in pair if ":" in path]
    if with_colon:
        raise UsageError(f"kind cannot mount {with_colon[0]!r}: it has a colon", fix="use a path without one")
    cards, count = gpus.plan(cluster).cards, len(workers(cluster))
    if 0 < len(cards) < count:
        raise UsageError(
            f"{count} workers cannot share {counted(len(cards), 'card')}", fix=f"pass --workers {len(cards)}"
        )
    return {
        "mounts": [
            {"hostPath": folder, "containerPath": path, "readOnly": path == profile.MODEL_PATH}
            for path, folder in folders.items()
        ],
        "workers": [{"devices": [cards[at].index for at in share]} for share in spread(len(cards), count)],
    }


def kind_config(cluster: LocalCluster) -> str:
    """kind's configuration for a cluster with no cards. It is what nvkind's template would give."""
    worker = {"role": "worker", "extraMounts": values(cluster)["mounts"]}
    config = {
        "kind": "Cluster",
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "nodes": [{"role": "control-plane"}, *(worker for _ in workers(cluster))],
    }
    return json.dumps(config, ensure_ascii=False)  # kind reads it as YAML, which has no surrogate pairs

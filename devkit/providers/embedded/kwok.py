"""A rehearsal on the embedded cluster: the fake nodes, and kwok, which plays their kubelets."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from devkit.clusters.local import LocalCluster
from devkit.core import pins
from devkit.core.objects import MANAGED, Obj, allocatable, dig, name_of
from devkit.providers.embedded.node.layout import CONFIG
from devkit.providers.embedded.processes import Process
from devkit.queues import rehearsal
from devkit.system.kube import Kube

_OURS = ",".join(f"{key}={value}" for key, value in (rehearsal.LABELS | MANAGED).items())

# Two cores serve hundreds of nodes only if the API server is spared every write that decides nothing.
_TUNING = {
    "kube-controller-manager": "--node-monitor-grace-period 87600h",  # so they need no heartbeat
    "kai-podgroup-controller": "--qps 4 --burst 10 --log-level 0",  # or it sums up a gang anew for each pod
    "kai-queue-controller": "--qps 4 --burst 10",  # and this one each queue above that gang
    "kai-binder": "--qps 500 --burst 1000",  # at its default of 50, a gang of 256 takes 9 s
}


def process() -> Process:
    return Process(
        "kwok",
        pins.go_version(pins.KWOK, "kwok.mod"),
        f"kwok/bin/kwok --kubeconfig {CONFIG}/kwok.kubeconfig --config {CONFIG}/kwok.yaml"
        " --manage-nodes-with-label-selector type=kwok --server-address 127.0.0.1:9011",
        "127.0.0.1:9011",
        user=("system:kwok", "system:masters"),
    )


def tuned(processes: list[Process]) -> list[Process]:
    return [replace(each, command=f"{each.command} {_TUNING.get(each.name, '')}") for each in processes]


def set_nodes(kube: Kube, cluster: LocalCluster) -> None:
    """Add and remove nodes until they are as asked. One that changes is replaced, and loses its pods."""
    wanted = {name_of(n): n for n in rehearsal.fleet(cluster.nodes, cluster.gpus_per_node, cluster.rack_size)}
    present = {name_of(node): node for node in kube.each("Node", labels=_OURS)}
    stale = {name for name, node in present.items() if _shape(node) != _shape(wanted.get(name, {}))}
    new = {name: node for name, node in wanted.items() if name in stale or name not in present}
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: kube.delete("Node", name), stale))
        # Left to the garbage collector, these would count against their queues for a minute.
        homeless = [pod for pod in kube.each("Pod") if dig(pod, "spec", "nodeName") in stale] if stale else []
        list(
            pool.map(lambda p: kube.delete("Pod", name_of(p), p["metadata"]["namespace"], grace=0), homeless)
        )
        list(pool.map(kube.create, new.values()))
    if new:
        kube.wait(
            "Node",
            labels=_OURS,
            until=lambda nodes: all(
                n["spec"]["taints"] == [rehearsal.TAINT] for n in nodes if name_of(n) in new
            ),
            what="the kwok nodes to be ready",
            seconds=300,
        )


def _shape(node: Obj) -> tuple[float, str | None]:
    return allocatable(node), dig(node, "metadata", "labels", rehearsal.RACK_LABEL)

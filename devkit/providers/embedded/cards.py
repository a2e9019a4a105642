"""Getting the node to offer the host's cards, whole or in fractions."""

import json

from devkit.clusters.local import LocalCluster
from devkit.core.objects import GPU, dig
from devkit.providers import gpus
from devkit.providers.embedded import driver
from devkit.providers.embedded.machine import Machine
from devkit.providers.embedded.node import layout
from devkit.providers.embedded.processes import Process
from devkit.system.kube import Kube

_KUBELET_RECORD = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"


def offer(machine: Machine, kube: Kube, plugin: Process, count: int) -> None:
    """Write the number of GPUs on the node as soon as the kubelet has them from the device plugin.

    The kubelet writes the same number, but only at its next report, up to 10 s later. Its reports cannot
    safely be made more frequent, since their period is also the time limit of its heartbeat.
    """
    machine.wait(plugin.name, lambda: _registered(machine, plugin) == count)
    gpus.write_counts(kube, {layout.NAME: count})


def allow_fractions(kube: Kube, cluster: LocalCluster) -> None:
    """Add what KAI expects of NVIDIA's GPU operator. node/runtime.py does the work of its runtime."""
    if not (cards := driver.shared_cards(cluster)):
        return
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "runc"}
    kube.apply(runtime | {"metadata": {"name": "nvidia"}})
    if memory := min(card.memory_mib for card in cards):
        kube.patch("Node", layout.NAME, merge={"metadata": {"labels": {f"{GPU}.memory": str(memory)}}})


def _registered(machine: Machine, plugin: Process) -> int:
    """How many healthy GPUs the kubelet has from the plugin that runs now."""
    record, socket = machine.tree / _KUBELET_RECORD, machine.tree / plugin.address
    try:
        if record.stat().st_mtime_ns < socket.stat().st_mtime_ns:  # it dates from an earlier plugin
            return 0
        return len(dig(json.loads(record.read_text()), "Data", "RegisteredDevices", GPU, default=[]))
    except FileNotFoundError:
        return 0

"""Getting the node to offer the host's cards without delay."""

import json

from devkit.model.objects import GPU, dig
from devkit.providers import gpus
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


def _registered(machine: Machine, plugin: Process) -> int:
    """How many healthy GPUs the kubelet has from the plugin that runs now."""
    record, socket = machine.tree / _KUBELET_RECORD, machine.tree / plugin.address
    try:
        if record.stat().st_mtime_ns < socket.stat().st_mtime_ns:  # it dates from an earlier plugin
            return 0
        return len(dig(json.loads(record.read_text()), "Data", "RegisteredDevices", GPU, default=[]))
    except FileNotFoundError:
        return 0

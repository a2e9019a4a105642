"""The node offers a card only once the kubelet can hand it to a pod."""

import json
import os

from devkit.clusters.local import LocalCluster
from devkit.providers.embedded import cards, processes
from devkit.providers.embedded.machine import Machine


def test_only_the_kubelets_record_of_the_present_plugin_counts(monkeypatch):
    machine, plugin = Machine(LocalCluster("devkit", "embedded")), processes.device_plugin()
    socket = machine.tree / plugin.address
    record = socket.with_name("kubelet_internal_checkpoint")
    socket.parent.mkdir(parents=True)
    socket.touch()
    answers = []

    def register(count):
        record.write_text(json.dumps({"Data": {"RegisteredDevices": {"nvidia.com/gpu": ["slice"] * count}}}))

    def wait(name, ready):
        answers.append(ready())  # no record yet
        register(2)
        os.utime(record, (0, 0))
        answers.append(ready())  # a record from the last boot
        register(1)
        answers.append(ready())  # too few
        register(2)
        answers.append(ready())

    monkeypatch.setattr(machine, "wait", wait)
    monkeypatch.setattr(cards.gpus, "write_counts", lambda kube, counts: answers.append(sum(counts.values())))
    cards.offer(machine, None, plugin, 2)
    assert answers == [False, False, False, True, 2]

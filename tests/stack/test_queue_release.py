"""What `apply` says of the GPUs that it counts."""

from types import SimpleNamespace

import pytest

from devkit.core.objects import GPU, KWOK_TAINT
from devkit.stack.queue_release import note_fake_gpus


def node(gpus, *taints):
    status = {"allocatable": {GPU: gpus}, "conditions": [{"type": "Ready", "status": "True"}]}
    return {"spec": {"taints": [{"key": key, "effect": "NoSchedule"} for key in taints]}, "status": status}


@pytest.mark.parametrize("fakes", [0, 4])
def test_fake_nodes_are_named_as_the_reason_for_another_count(fakes):
    nodes = [node(4), *[node(8, KWOK_TAINT)] * fakes]
    notes = []
    note_fake_gpus(SimpleNamespace(list=lambda kind: nodes), SimpleNamespace(note=notes.append))
    assert ["the 4 GPUs" in note and "32 on 4 fake" in note for note in notes] == [True] * bool(fakes)

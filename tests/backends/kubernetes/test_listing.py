"""The state that `jobs` gives for a teammate's RayJob."""

from types import SimpleNamespace

import pytest

from devkit.backends.kubernetes import listing


@pytest.mark.parametrize(("node", "state"), [(None, "queued"), ("node", "starting")])
def test_a_job_that_holds_gpus_is_not_queued(node, state):
    metadata = {"name": "theirs", "namespace": "ns", "uid": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
    status = {"jobDeploymentStatus": "Initializing", "rayClusterName": "theirs-abcde"}
    objects = {"RayJob": [{"metadata": metadata, "status": status}], "Pod": [{"spec": {"nodeName": node}}]}
    kube = SimpleNamespace(api=SimpleNamespace(namespace="ns"), list=lambda kind, *_, **__: objects[kind])
    (entry,) = listing.entries(SimpleNamespace(kube=kube))
    assert entry.state == state

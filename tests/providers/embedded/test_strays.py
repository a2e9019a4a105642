import pytest

from devkit.providers.embedded.node.strays import NodeProcess, find_strays

NODE = [
    NodeProcess(1, 0, "python", "node"),
    NodeProcess(2, 1, "containerd-shim", "node"),
    NodeProcess(3, 2, "sleep", "sandbox"),
    NodeProcess(4, 2, "ray", "container"),
    NodeProcess(5, 2, "runc", "node"),
]
CONTAINERS = {3: True, 4: False}


@pytest.mark.parametrize(
    ("parent", "mounts", "is_stray"),
    [
        pytest.param(4, "container", False, id="a child"),
        pytest.param(4, "its own", False, id="a child in a sandbox of its own"),
        pytest.param(2, "container", False, id="kubectl exec"),
        pytest.param(3, "container", False, id="a daemon in a pod that shares its processes"),
        pytest.param(5, "new", False, id="a container that is being made"),
        pytest.param(1, "container", True, id="its shim has died"),
        pytest.param(2, "forgotten", True, id="containerd has forgotten it"),
        pytest.param(3, "ended", True, id="left by a container in a pod that shares its processes"),
    ],
)
def test_only_what_has_lost_its_container_is_a_stray(parent, mounts, is_stray):
    found = find_strays([*NODE, NodeProcess(9, parent, "python", mounts)], CONTAINERS)
    assert found == ({9} if is_stray else set())

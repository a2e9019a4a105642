"""The watcher's decisions, against objects in a dict. tests/live runs it in real pairs."""

import pytest

from devkit.pod.agent.kube import KubeApiError
from devkit.pod.agent.watcher import REASON, Watcher

TRAINER, GYM = "rayjobs/rl", "rl-gym"


class Server:
    """Stands in for the API server and for the registry."""

    path = "configmaps/registry"

    def __init__(self):
        self.objects = {
            TRAINER: {
                "kind": "RayJob",
                "status": {"jobDeploymentStatus": "Running", "rayClusterName": "rl-1"},
            },
            **{
                f"rayclusters/{name}": {"kind": "RayCluster", "metadata": {"uid": name}}
                for name in ("rl-1", GYM)
            },
            self.path: {"data": {}},
        }
        self.outages, self.writes = [], []

    def get(self, path):
        if path == f"rayclusters/{GYM}" and self.outages and self.outages.pop(0):
            raise KubeApiError(503, "unavailable")
        return self.objects.get(path)

    def get_nowait(self, key):
        return self.objects[self.path]["data"].get(key)

    def changes(self, path, seconds):
        return []

    def delete(self, path):
        self.writes.append(path)

    def merge(self, path, patch):
        self.writes.append((path, patch["metadata"]["annotations"][REASON]))


@pytest.fixture
def server():
    return Server()


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        ({"jobDeploymentStatus": "Complete"}, ""),
        ({"jobDeploymentStatus": "Failed"}, "rl failed"),
        ({"rayClusterName": "rl-2"}, "the cluster of rl was deleted"),
        ({"jobDeploymentStatus": "Initializing"}, None),
    ],
)
def test_the_gym_follows_the_trainer(server, status, reason):
    watcher = Watcher(server, GYM, TRAINER, server)
    assert watcher.look() is None
    server.objects[TRAINER]["status"] |= status
    assert watcher.look() == reason


def test_a_peer_that_has_no_cluster_yet_is_not_a_failure(server):
    server.objects[TRAINER]["status"] = {"jobDeploymentStatus": "Initializing"}
    assert Watcher(server, GYM, TRAINER, server).look() is None


@pytest.mark.parametrize(("own", "peer"), [(GYM, TRAINER), (TRAINER, GYM)])
def test_the_peer_is_removed_first(server, own, peer):
    server.objects[server.path]["data"]["error"] = "out of judges"
    Watcher(server, own, peer, server).run(0, 3)
    writes = [(TRAINER, "an error was signalled: out of judges"), f"rayclusters/{GYM}"]
    assert server.writes == (writes if peer == TRAINER else writes[::-1])


def test_three_failed_polls_end_the_pair_but_only_in_a_row(server):
    healthy_poll = [False, False]
    server.outages = [True, True, *healthy_poll, True, True, *healthy_poll, True, True, True]
    Watcher(server, TRAINER, GYM, server).run(0, 3)
    assert not server.outages
    assert server.writes[1] == (TRAINER, "3 polls of the peer failed in a row: unavailable")

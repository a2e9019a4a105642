import shlex

from devkit.core import kubectl


def test_a_shell_reads_back_the_very_words():
    line = kubectl.command("get", "pods", context="it's $(mine)", kubeconfig="/a b/config")
    assert shlex.split(line) == [
        "kubectl",
        "--kubeconfig=/a b/config",
        "--context",
        "it's $(mine)",
        "get",
        "pods",
    ]


def test_a_local_cluster_is_reached_through_devkit():
    assert kubectl.command("get", "pods", through_devkit=True) == "devkit kubectl get pods"

"""Whether a cluster's KubeRay and KAI are new enough, by their APIs, which any user may read."""

from devkit.core.errors import Problem
from devkit.core.log import passed_over
from devkit.system.api import ApiError
from devkit.system.kube import Kube

OLD_KUBERAY = Problem(
    "this cluster's KubeRay is older than 1.5.1, which devkit's jobs need for SidecarMode and Ray's token",
    "have it upgraded with its CRDs, as by `devkit apply --only kuberay-operator`",
)
OLD_KAI = Problem(
    "this cluster's KAI is older than v0.12, so segments cannot work, and pairs and gangs may not",
    "have it upgraded with its CRDs, as by `devkit apply --only kai-scheduler`",
)


def too_old(kube: Kube) -> dict[str, Problem]:
    """The components that are installed and too old, by the names of their releases."""
    found = {}
    if has_old_kuberay(kube):
        found["kuberay-operator"] = OLD_KUBERAY
    if has_old_kai(kube):
        found["kai-scheduler"] = OLD_KAI
    return found


def has_old_kai(kube: Kube) -> bool:
    """KAI has had its own Topology since v0.12."""
    return kube.knows("Queue") and not kube.knows("Topology")


def has_old_kuberay(kube: Kube) -> bool:
    """This reads the schemas of Ray's kinds, which are some megabytes."""
    with passed_over("reading the schema of Ray's kinds", ApiError):
        if kube.knows("RayJob"):
            return '"authOptions"' not in kube.api.text("GET", "/openapi/v3/apis/ray.io/v1")
    return False

"""What a failed check leaves behind, since its sandbox is about to go."""

import contextlib
import shutil
from collections import deque
from pathlib import Path

from devkit.checks.sandbox import Sandbox
from devkit.core import documents, paths
from devkit.core.errors import DevkitError
from devkit.core.objects import name_of
from devkit.providers.registry import provider
from devkit.system.kube import Kube

_KINDS = ("Event", "Pod", "PodGroup", "Queue", "RayCluster", "RayJob")
_COMPONENT_NAMESPACES = ("kai-scheduler", "kuberay-system")


def save(box: Sandbox) -> Path:
    """Events, manifests, runs and logs, as far as the cluster will give them."""
    folder = paths.home() / "failures" / box.name
    (folder / "logs").mkdir(parents=True)
    for kind in _KINDS:
        with contextlib.suppress(DevkitError):
            found = box.kube.list(kind, box.name)
            for obj in found:
                obj["metadata"].pop("managedFields", None)
            (folder / f"{kind.lower()}s.yaml").write_text(documents.dump(*found), "utf-8")
    for run in box.runs:
        shutil.copytree(run.folder, folder / run.name, ignore=shutil.ignore_patterns("checkpoints"))
    local = box.cluster.local
    for log in provider(local.provider).logs(local) if local else []:
        shutil.copyfile(log, folder / "logs" / log.name)
    for namespace in (box.name, *_COMPONENT_NAMESPACES):
        with contextlib.suppress(DevkitError):
            _save_pod_logs(box.kube, namespace, folder / "logs")
    return folder


def _save_pod_logs(kube: Kube, namespace: str, folder: Path) -> None:
    for pod in kube.list("Pod", namespace):
        for container in (container["name"] for container in pod["spec"]["containers"]):
            with contextlib.suppress(DevkitError):
                if tail := deque(kube.logs(name_of(pod), namespace, container), 5000):
                    (folder / f"{name_of(pod)}.{container}.log").write_text("\n".join(tail), "utf-8")

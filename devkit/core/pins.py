"""The pinned versions: Go programs in cluster/tools/go.mod, the rest in cluster/pins.yaml."""

import re
from functools import cache
from typing import Any

from devkit.core import documents, paths

CLUSTER = paths.SHIPPED / "cluster"

KAI = "github.com/kai-scheduler/KAI-scheduler"
KUBERAY = "github.com/ray-project/kuberay/ray-operator"
CONTAINERD = "github.com/containerd/containerd/v2"
DEVICE_PLUGIN = "github.com/NVIDIA/k8s-device-plugin"
NVKIND = "github.com/NVIDIA/nvkind"
KWOK = "sigs.k8s.io/kwok"
KYVERNO = "github.com/kyverno/kyverno"


@cache
def table() -> dict[str, Any]:
    (pins,) = documents.read(CLUSTER / "pins.yaml")
    return dict(pins)


def go_version(module: str, modfile: str = "go.mod") -> str:
    text = (CLUSTER / "tools" / modfile).read_text()
    return str(re.findall(rf"^(?:require |\t){re.escape(module)} (v\S+)", text, re.MULTILINE)[0])


def conda_version(package: str) -> str:
    return next(str(group[package]) for group in table()["conda"].values() if package in group).split()[0]


def python_version(package: str) -> str:
    return str(table()["python"][package])

"""NVIDIA's device plugin, whose release goes before the others: the queues are sized to what it finds."""

import re

from devkit.core.objects import Obj, dig
from devkit.providers.gpus import PLUGIN_RELEASE
from devkit.stack import helmfile, records
from devkit.system.kube import Kube

_NAMESPACE = "nvidia-device-plugin"


def install(kube: Kube, environment: str, slices: int, mirror: str | None = None) -> None:
    """Install the plugin, with each card time-sliced into `slices` GPUs."""
    records.forget_unfinished(kube, PLUGIN_RELEASE, _NAMESPACE)
    values: Obj = {"devicePlugin": {"enabled": True, "slices": slices}}
    if mirror:
        values["mirror"] = mirror
    helmfile.sync(kube.api, environment, values, only=[PLUGIN_RELEASE])


def state_values(kube: Kube) -> Obj:
    """The state values that keep the cards sliced as the installed release has them."""
    record = records.latest(kube, PLUGIN_RELEASE, _NAMESPACE)
    if not record:
        return {}
    config = dig(record.values, "config", "map", "default", default="")
    sliced = re.search(r"replicas: (\d+)", config)
    return {"devicePlugin": {"slices": int(sliced[1])}} if sliced else {}

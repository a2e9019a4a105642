"""What lint reports, and what its rules are given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from devkit.core.objects import Obj
from devkit.queues.gangs import Keys
from devkit.queues.tree import QueueTree

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Finding:
    severity: Severity
    message: str
    fix: str
    file: str
    line: int  # 0 for an object that was never text


@dataclass(frozen=True)
class Cluster:
    """The live cluster that the manifests are meant for."""

    queues: Sequence[Obj] = ()
    nodes: Sequence[Obj] = ()  # those that jobs may land on; with none, capacity goes unchecked
    priority_classes: Sequence[Obj] = ()  # with none, KAI's own are assumed
    runtime_class: str | None = None  # what a pod must name to see its GPUs


@dataclass(frozen=True)
class Fault:
    """A rule's verdict on one place in an object."""

    severity: Severity
    keys: Keys
    message: str
    fix: str


@dataclass(frozen=True)
class Scene:
    """What surrounds an object: the other manifests, laid over the cluster if there is one."""

    tree: QueueTree
    unreadable: frozenset[str]  # queues that are in the tree, but whose numbers mean nothing
    complete: bool  # whether a queue or class that is not known can be called missing
    priorities: Mapping[str, int]
    pod_groups: Mapping[tuple[str, str], Obj]  # by namespace and name
    grouped: Mapping[tuple[str, str], list[Obj]]  # the workloads that name each of those
    cluster: Cluster
    kuberay_plugin: bool


def error(keys: Keys, message: str, fix: str) -> Fault:
    return Fault("error", keys, message, fix)


def warning(keys: Keys, message: str, fix: str) -> Fault:
    return Fault("warning", keys, message, fix)


def exceeds(amount: float, bound: float) -> bool:
    """`amount > bound`, except that 0.1 + 0.2 does not exceed 0.3."""
    return amount > bound + 1e-6

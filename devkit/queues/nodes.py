"""Nodes, which of them a pod may use, and whether pods fit there."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from devkit.core.objects import GPU, Obj, allocatable, condition_holds, dig, name_of
from devkit.queues.tree import RESOURCES, pool_of

KWOK_TAINT = "kwok.x-k8s.io/node"
_TROUBLES = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")


class Amounts(NamedTuple):
    """One number for each of RESOURCES, in the queues' units."""

    gpu: float = 0
    cpu: float = 0
    memory: float = 0

    def of(self, resource: str) -> float:
        return float(getattr(self, resource))

    def plus(self, other: "Amounts") -> "Amounts":
        return Amounts(self.gpu + other.gpu, self.cpu + other.cpu, self.memory + other.memory)

    def minus(self, other: "Amounts") -> "Amounts":
        return Amounts(self.gpu - other.gpu, self.cpu - other.cpu, self.memory - other.memory)

    def above(self, bounds: "Amounts") -> str | None:
        """The first resource in which this exceeds `bounds`. Nothing exceeds by wanting none."""
        for resource, amount, bound in zip(self._fields, self, bounds, strict=True):
            if amount > max(bound, 0) + 1e-4:
                return resource
        return None


def total(amounts: Iterable[Amounts]) -> Amounts:
    return Amounts(*map(sum, zip(*amounts, strict=True)))


@dataclass(frozen=True)
class Node:
    name: str
    size: Amounts
    labels: Mapping[str, str]
    taints: tuple[Obj, ...] = ()
    ready: bool = True  # and neither cordoned nor under pressure, so KAI counts it
    pool: str = ""

    @classmethod
    def from_object(cls, obj: Obj) -> "Node":
        taints = dig(obj, "spec", "taints", default=[])
        troubled = dig(obj, "spec", "unschedulable") or any(condition_holds(obj, kind) for kind in _TROUBLES)
        return cls(
            name=name_of(obj),
            size=Amounts(*(allocatable(obj, each.key) / each.scale for each in RESOURCES.values())),
            labels=dig(obj, "metadata", "labels", default={}),
            taints=tuple(taint for taint in taints if taint["effect"] != "PreferNoSchedule"),
            ready=condition_holds(obj, "Ready") and not troubled,
            pool=pool_of(obj),
        )

    @property
    def fake(self) -> bool:
        """A kwok node: KAI counts it and binds pods to it, and they run nothing."""
        return self.labels.get("type") == "kwok"


@dataclass(frozen=True)
class Placement:
    """What a pod spec says about nodes. As text it is small, and equal for the pods of one template."""

    text: str

    @classmethod
    def of(cls, spec: Obj) -> "Placement":
        required = dig(spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
        terms = dig(required, "nodeSelectorTerms")
        return cls(json.dumps([spec.get("nodeSelector") or {}, terms or [], spec.get("tolerations") or []]))

    @cached_property
    def _rules(self) -> tuple[Obj, list[Obj], list[Obj]]:
        return tuple(json.loads(self.text))

    def objection(self, node: Node) -> str | None:
        """What keeps the pod off this node, worded to follow `the node is`."""
        selector, terms, tolerations = self._rules
        if not node.ready:
            return "cordoned or not ready"
        for key, value in selector.items():
            if node.labels.get(key) != value:
                return f"not labelled {key}={value}"
        if terms and not any(_matches(term, node) for term in terms):
            return "outside its node affinity"
        for taint in node.taints:
            if not any(_tolerates(toleration, taint) for toleration in tolerations):
                return f"tainted {taint['key']}"
        return None


# The pods of a GPU job that does not exist yet. Clusters that taint their GPU nodes add this toleration.
REAL_JOB = Placement.of({"tolerations": [{"key": GPU, "operator": "Exists"}]})
REHEARSAL_JOB = Placement.of(
    {"nodeSelector": {"type": "kwok"}, "tolerations": [{"key": KWOK_TAINT, "operator": "Exists"}]}
)


def _tolerates(toleration: Obj, taint: Obj) -> bool:
    return all(toleration.get(part) in (None, "", taint[part]) for part in ("key", "effect")) and (
        toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", "")
    )


def _matches(term: Obj, node: Node) -> bool:
    return all(
        _holds(rule, node.labels.get(rule["key"])) for rule in term.get("matchExpressions", [])
    ) and all(_holds(rule, node.name) for rule in term.get("matchFields", []))


def _holds(rule: Obj, value: str | None) -> bool:
    operator, values = str(rule["operator"]), rule.get("values", [])
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    try:
        difference = int(value or "") - int(values[0])
    except ValueError:
        return False
    return difference > 0 if operator == "Gt" else difference < 0

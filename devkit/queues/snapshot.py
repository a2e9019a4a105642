"""A cluster at one moment, as KAI sees it. Of each object it keeps only what scheduling depends on."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from devkit.core.objects import Obj, dig, is_leaving, moment, name_of, requested
from devkit.queues import gangs
from devkit.queues.nodes import Amounts, Node, Placement, total
from devkit.queues.shares import fair_shares
from devkit.queues.tree import DEFAULT_QUEUE, RESOURCES, Queue, QueueTree, pool_of

Room = dict[str, Amounts]  # by node


@dataclass(frozen=True, slots=True)
class Pod:
    namespace: str
    name: str
    request: Amounts
    placement: Placement
    node: str | None = None
    group: str | None = None
    subgroup: str = ""
    leaving: bool = False
    gated: bool = False

    @classmethod
    def from_object(cls, obj: Obj) -> "Pod":
        spec = obj["spec"]
        request = Amounts(*(requested(spec, each.key) / each.scale for each in RESOURCES.values()))
        return cls(
            namespace=obj["metadata"]["namespace"],
            name=name_of(obj),
            request=request._replace(gpu=request.gpu or _gpu_fraction(obj)),
            placement=Placement.of(spec),
            node=spec.get("nodeName"),
            group=gangs.annotation(obj, gangs.POD_GROUP_ANNOTATION),
            subgroup=gangs.label(obj, "kai.scheduler/subgroup-name") or "",
            leaving=is_leaving(obj),
            gated=bool(spec.get("schedulingGates")),
        )


@dataclass(frozen=True)
class Group:
    """A PodGroup, which is what KAI starts and evicts."""

    namespace: str
    name: str
    title: str  # the name that its user knows: its owner's
    queue: str
    priority: int
    preemptible: bool
    minimums: Mapping[str, int]  # by subgroup; with no subgroups, under ""
    pods: tuple[Pod, ...] = ()  # those that have not finished and are not leaving
    created: str = ""
    started: float = 0
    pool: str = ""

    @classmethod
    def from_object(cls, obj: Obj, priorities: Mapping[str, int]) -> "Group":
        metadata, spec = obj["metadata"], obj.get("spec") or {}
        _, priority, preemptible = gangs.rank(
            spec.get("priorityClassName"), spec.get("preemptibility"), priorities
        )
        subgroups = spec.get("subGroups") or []
        parents = {subgroup.get("parent") for subgroup in subgroups}
        minimums = {s["name"]: s.get("minMember", 1) for s in subgroups if s["name"] not in parents}
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            title=(metadata.get("ownerReferences") or [metadata])[0]["name"],
            queue=spec.get("queue") or DEFAULT_QUEUE,
            priority=priority,
            preemptible=preemptible,
            minimums=minimums or {"": spec.get("minMember") or 1},
            created=metadata["creationTimestamp"],
            started=moment(gangs.annotation(obj, "kai.scheduler/last-start-timestamp")),
            pool=pool_of(obj),
        )

    def __str__(self) -> str:
        return f"{self.namespace}/{self.title}"

    @property
    def size(self) -> int:
        return sum(self.minimums.values())

    @cached_property
    def held(self) -> Amounts:
        return total(pod.request for pod in self.pods if pod.node)

    def split(self) -> tuple[list[Pod], list[Pod]]:
        """The pods that run together or not at all, and the elastic ones beyond them."""
        places = dict(self.minimums)
        core: list[Pod] = []
        elastic: list[Pod] = []
        for pod in sorted(self.pods, key=lambda pod: not pod.node):
            subgroup = "" if "" in places else pod.subgroup
            if subgroup in places and not pod.gated:
                places[subgroup] -= 1
                (core if places[subgroup] >= 0 else elastic).append(pod)
        return core, elastic


@dataclass(frozen=True)
class Usage:
    """Of a queue and all below it."""

    requested: Amounts
    allocated: Amounts
    non_preemptible: Amounts
    fair: Amounts


@dataclass(frozen=True)
class Snapshot:
    tree: QueueTree
    nodes: Sequence[Node]
    groups: Sequence[Group]
    outside: Sequence[Pod] = ()  # on a node, and in no queue
    leaving: Sequence[Pod] = ()  # on a node, for a moment more
    priorities: Mapping[str, int] = field(default_factory=lambda: gangs.STOCK_PRIORITIES)
    _usable: dict[Placement, list[str]] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def assemble(
        cls,
        tree: QueueTree,
        nodes: Sequence[Node],
        groups: Sequence[Group],
        pods: Iterable[Pod],
        priorities: Mapping[str, int],
    ) -> "Snapshot":
        """Sort `pods` into their groups."""
        members: dict[tuple[str, str | None], list[Pod]] = {(g.namespace, g.name): [] for g in groups}
        outside: list[Pod] = []
        leaving: list[Pod] = []
        for pod in pods:
            if (pod.namespace, pod.group) in members and not pod.leaving:
                members[pod.namespace, pod.group].append(pod)
            elif pod.node:
                (leaving if pod.leaving else outside).append(pod)
        groups = [replace(group, pods=tuple(members[group.namespace, group.name])) for group in groups]
        return cls(tree, nodes, groups, outside, leaving, priorities)

    def pools(self) -> list[str]:
        return sorted({queue.pool for queue in self.tree.values()})

    def in_pool(self, pool: str) -> "Snapshot":
        """What the scheduler of one node pool sees."""
        return replace(
            self,
            tree=QueueTree(queue for queue in self.tree.values() if queue.pool == pool),
            nodes=[node for node in self.nodes if node.pool == pool],
            groups=[group for group in self.groups if group.pool == pool],
        )

    def with_group(self, group: Group) -> "Snapshot":
        """What the group's scheduler sees, with the group added or brought up to date."""
        others = [g for g in self.groups if (g.namespace, g.name) != (group.namespace, group.name)]
        return replace(self, groups=[*others, group]).in_pool(group.pool)

    @cached_property
    def capacity(self) -> Room:
        """What each ready node offers to the queues."""
        return _less({node.name: node.size for node in self.nodes if node.ready}, self.outside)

    @cached_property
    def free(self) -> Room:
        """What is left of that, once the leaving pods have gone."""
        return _less(self.capacity, (pod for group in self.groups for pod in group.pods))

    @cached_property
    def usage(self) -> dict[str, Usage]:
        """For each queue that KAI does not drop, parents first."""
        wanted: dict[str, Amounts] = defaultdict(Amounts)
        held: dict[str, Amounts] = defaultdict(Amounts)
        fixed: dict[str, Amounts] = defaultdict(Amounts)
        for group in self.groups:
            asked = total(pod.request for pod in group.pods if not pod.gated)
            wanted[group.queue] = wanted[group.queue].plus(asked)
            for queue in self.tree.lineage(group.queue):
                held[queue.name] = held[queue.name].plus(group.held)
                if not group.preemptible:
                    fixed[queue.name] = fixed[queue.name].plus(group.held)
        whole = total(self.capacity.values())
        shares = [
            fair_shares(self.tree, whole.of(each), {name: wanted[name].of(each) for name in wanted}, each)
            for each in RESOURCES
        ]
        return {
            name: Usage(
                requested=Amounts(*(share[name].requested for share in shares)),
                allocated=held[name],
                non_preemptible=fixed[name],
                fair=Amounts(*(share[name].fair for share in shares)),
            )
            for name in shares[0]
        }

    def ahead_of(self, new: Group) -> list[Group]:
        """The waiting jobs of its queue that KAI tries before a new one."""
        rivals = (g for g in self.groups if g.queue == new.queue and g.priority >= new.priority)
        return [group for group in rivals if group.pods and not any(pod.node for pod in group.pods)]

    def usable(self, placement: Placement) -> list[str]:
        """The nodes that a pod may land on."""
        if placement not in self._usable:
            self._usable[placement] = [node.name for node in self.nodes if not placement.objection(node)]
        return self._usable[placement]

    def place(self, pod: Pod, room: Room) -> bool:
        """Take the pod's request from the fullest node in `room` that holds it, as KAI does."""
        fitting = (name for name in self.usable(pod.placement) if not pod.request.above(room[name]))
        if node := min(fitting, key=room.__getitem__, default=None):
            room[node] = room[node].minus(pod.request)
        return bool(node)

    def fits(self, pods: Iterable[Pod], room: Room) -> bool:
        room = dict(room)
        return all(self.place(pod, room) for pod in largest_first(pods))


def largest_first(pods: Iterable[Pod]) -> list[Pod]:
    return sorted(pods, key=lambda pod: pod.request, reverse=True)


def bounds(queue: Queue, kind: str) -> Amounts:
    """The queue's `quota` or `limit`."""
    return Amounts(*(getattr(queue.budgets[resource], kind) for resource in RESOURCES))


def _less(room: Room, pods: Iterable[Pod]) -> Room:
    left = dict(room)
    for pod in pods:
        if pod.node in left:
            left[pod.node] = left[pod.node].minus(pod.request)
    return left


def _gpu_fraction(pod: Obj) -> float:
    if not dig(pod, "metadata", "annotations", "gpu-fraction"):
        return 0
    try:
        share = gangs.members_of({**pod, "kind": "Pod"})[0].request()
    except ValueError:  # nothing checks these annotations unless KAI's webhook runs
        return 0
    return share if 0 < share < 2**31 else 0

"""Who holds what on each node, and what still fits."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from devkit.queues.nodes import REAL_JOB, REHEARSAL_JOB, Amounts, Node, Placement, total
from devkit.queues.simulation import Simulation
from devkit.queues.snapshot import Group, Pod, Snapshot


@dataclass(frozen=True)
class Holder:
    name: str  # namespace/name of a job, or of a pod that is in no queue
    queue: str | None
    held: Amounts


@dataclass(frozen=True)
class NodeUse:
    node: Node
    holders: list[Holder]  # the largest first

    @property
    def used(self) -> Amounts:
        return total(holder.held for holder in self.holders)


@dataclass(frozen=True)
class Fit:
    pods: int
    gpus_per_pod: int


@dataclass(frozen=True)
class Occupancy:
    """What is in use on a cluster. Amounts are in GPUs, millicores and MB."""

    nodes: list[NodeUse]
    queues: dict[str, list[Holder]]  # those whose jobs hold anything
    outside_queues: list[Holder]  # pods that are in no queue, the largest first
    fits: list[Fit]  # the largest gangs that fit on the real nodes now
    fits_on_kwok: list[Fit]
    simulation: Simulation

    @property
    def size(self) -> Amounts:
        """What all the nodes have."""
        return total(use.node.size for use in self.nodes)

    @property
    def used(self) -> Amounts:
        """What all the pods on them hold."""
        return total(use.used for use in self.nodes)


def occupancy(snapshot: Snapshot, simulated_gpus: bool) -> Occupancy:
    """Sum up a snapshot by node and by queue."""
    nodes = by_node(snapshot)
    outside = [holder for use in nodes for holder in use.holders if not holder.queue and any(holder.held)]
    return Occupancy(
        nodes=nodes,
        queues=by_queue(snapshot),
        outside_queues=_largest_first(outside),
        fits=largest_gangs(snapshot, REAL_JOB),
        fits_on_kwok=largest_gangs(snapshot, REHEARSAL_JOB),
        simulation=Simulation.of(snapshot, simulated_gpus),
    )


def by_node(snapshot: Snapshot) -> list[NodeUse]:
    held: dict[str | None, dict[tuple[str, str | None], Amounts]] = defaultdict(lambda: defaultdict(Amounts))
    for pod, holder in _holdings(snapshot):
        held[pod.node][holder] = held[pod.node][holder].plus(pod.request)
    return [
        NodeUse(node, _largest_first([Holder(*key, amounts) for key, amounts in held[node.name].items()]))
        for node in snapshot.nodes
    ]


def by_queue(snapshot: Snapshot) -> dict[str, list[Holder]]:
    """The queues whose jobs hold anything."""
    holders = defaultdict(list)
    for group in filter(_is_placed, snapshot.groups):
        holders[group.queue].append(Holder(str(group), group.queue, group.held))
    return {queue: _largest_first(holders[queue]) for queue in sorted(holders)}


def largest_gangs(snapshot: Snapshot, placement: Placement) -> list[Fit]:
    """For pods of 1, 2, 4... GPUs and for the largest that fits, how many the free GPUs of one pool hold."""
    free: dict[str, list[int]] = defaultdict(list)
    for node in snapshot.nodes:
        if not placement.objection(node):
            free[node.pool].append(max(int(snapshot.free[node.name].gpu + 1e-6), 0))
    most = max((gpus for pool in free.values() for gpus in pool), default=0)
    sizes = sorted({most, *(2**power for power in range(most.bit_length()))} - {0})
    return [Fit(max(sum(gpus // size for gpus in pool) for pool in free.values()), size) for size in sizes]


def _holdings(snapshot: Snapshot) -> Iterator[tuple[Pod, tuple[str, str | None]]]:
    for group in snapshot.groups:
        yield from ((pod, (str(group), group.queue)) for pod in group.pods)
    for pod in snapshot.outside:
        yield pod, (f"{pod.namespace}/{pod.name}", None)


def _is_placed(group: Group) -> bool:
    return any(pod.node for pod in group.pods)


def _largest_first(holders: list[Holder]) -> list[Holder]:
    return sorted(holders, key=lambda holder: holder.held, reverse=True)

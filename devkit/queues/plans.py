"""What a queue tree would give under a supposed demand for GPUs, and a job that does not exist yet."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from devkit.core.errors import UsageError
from devkit.core.names import suggest
from devkit.queues import gangs
from devkit.queues.nodes import Amounts, Placement
from devkit.queues.shares import fair_shares
from devkit.queues.snapshot import Group, Pod, Snapshot
from devkit.queues.tree import Queue, QueueTree

_LARGEST_JOB = 65536


@dataclass(frozen=True)
class Row:
    queue: Queue
    depth: int
    requested: float
    fair_share: float


def plan(tree: QueueTree, gpus: float, demand: Mapping[str, float]) -> dict[str, Row]:
    """A row for each queue, parents first. Demand counts only where this tree has a leaf of that name."""
    shares = fair_shares(tree, gpus, {name: demand.get(name, 0) for name in tree.leaves()})
    return {
        queue.name: Row(
            queue, depth, round(shares[queue.name].requested, 9), round(shares[queue.name].fair, 9)
        )
        for depth, queue in tree.walk()
    }


def parse_demand(terms: Iterable[str], *trees: QueueTree) -> dict[str, float]:
    """GPUs by queue from `QUEUE=N` terms, which may be joined by commas. Each is a leaf in one of `trees`."""
    leaves = {name for tree in trees for name in tree.leaves()}
    demand: dict[str, float] = {}
    for term in (part for joined in terms for part in joined.split(",")):
        name, _, text = (part.strip() for part in term.partition("="))
        try:
            gpus = float(text)
        except ValueError:
            gpus = math.nan
        if not 0 <= gpus < 2**31:
            raise UsageError(f"{term!r} is not a demand", fix="write QUEUE=N, where N is 0 or more GPUs")
        if name in demand:
            raise UsageError(f"the demand of queue {name!r} is given twice", fix="give it once")
        if name not in leaves:
            if below := [leaf for tree in trees for leaf in tree.leaves(name)]:
                raise UsageError(
                    f"queue {name!r} has children, and only a leaf runs work", fix=suggest("", set(below))
                )
            raise UsageError(f"there is no queue {name!r}", fix=suggest(name, leaves))
        demand[name] = gpus
    return demand


def supposed_job(
    snapshot: Snapshot, queue: str, gpus: int, pods: int | None, priority_class: str, placement: Placement
) -> Group:
    """A gang that asks only for GPUs. Without `pods`, it has as few equal ones as the nodes allow."""
    if refusal := snapshot.tree.refusal(queue):
        raise UsageError(refusal[0], fix=refusal[1])
    if priority_class not in snapshot.priorities:
        problem = f"there is no priority class {priority_class!r}"
        raise UsageError(problem, fix=suggest(priority_class, snapshot.priorities))
    if not 0 < gpus <= _LARGEST_JOB:
        raise UsageError(f"a job cannot have {gpus} GPUs", fix=f"pass --gpus with 1 to {_LARGEST_JOB}")
    if pods and gpus % pods:
        raise UsageError(
            f"{gpus} GPUs do not divide among {pods} pods", fix="make --gpus a multiple of --pods"
        )
    pool = snapshot.tree[queue].pool
    sizes = [node.size.gpu for node in snapshot.nodes if node.pool == pool and not placement.objection(node)]
    largest = max([1, *sizes])
    pods = pods or next(count for count in range(math.ceil(gpus / largest), gpus + 1) if not gpus % count)
    _, priority, preemptible = gangs.rank(priority_class, None, snapshot.priorities)
    members = (Pod("", "", Amounts(gpu=gpus // pods), placement),) * pods
    return Group("", "", "", queue, priority, preemptible, {"": pods}, members, pool=pool)

"""What a queue tree would give each queue under a supposed demand for GPUs."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from devkit.core.errors import UsageError
from devkit.core.names import suggest
from devkit.model.queues import Queue, QueueTree
from devkit.model.shares import fair_shares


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

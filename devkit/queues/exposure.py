"""Which running jobs a change of the queue tree lays open to reclaim, judged by GPUs.

KAI compares two queues where their paths part, so a job is as exposed as the worst of its queue and that
queue's ancestors. One with no sibling has no one to lose to.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from devkit.core.units import counted
from devkit.queues.shares import fair_shares
from devkit.queues.tree import QueueTree

_SAFE, _BORROWING, _OVER_SHARE = range(3)
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Job:
    """A gang that runs or waits."""

    name: str
    queue: str
    preemptible: bool
    allocated: float
    requested: float  # allocated and waiting


@dataclass(frozen=True)
class Exposure:
    job: str
    queue: str
    gpus: float
    contested: bool  # another queue is waiting for those GPUs now
    reason: str


def newly_exposed(old: QueueTree, new: QueueTree, gpus: float, jobs: Sequence[Job]) -> list[Exposure]:
    """The running, preemptible jobs that are less safe under `new` than under `old`."""
    before, after = _risks(old, gpus, jobs), _risks(new, gpus, jobs)
    found = []
    for job in jobs:
        risk, reason = after.get(job.queue, (_SAFE, ""))
        if job.preemptible and job.allocated and risk > before.get(job.queue, (_SAFE, ""))[0]:
            found.append(Exposure(job.name, job.queue, job.allocated, risk == _OVER_SHARE, reason))
    return found


def _risks(tree: QueueTree, gpus: float, jobs: Sequence[Job]) -> dict[str, tuple[int, str]]:
    demand: dict[str, float] = defaultdict(float)
    held: dict[str, float] = defaultdict(float)
    for job in jobs:
        demand[job.queue] += job.requested
        for queue in tree.lineage(job.queue):
            held[queue.name] += job.allocated
    shares = fair_shares(tree, gpus, demand)

    risks: dict[str, tuple[int, str]] = {}
    for _, queue in tree.walk():
        budget, own = queue.budgets["gpu"], (_SAFE, "")
        rivals = [other.name for other in tree.children(queue.parent) if other is not queue]
        starved = [name for name in rivals if shares[name].fair > held[name] + _ROUNDING]
        guaranteed = min(budget.quota, budget.limit)
        owed = max(guaranteed, shares[queue.name].fair)
        holds = f"{queue.name} holds {counted(held[queue.name], 'GPU')}"
        if starved and held[queue.name] > owed + _ROUNDING:
            own = _OVER_SHARE, f"{holds} and would be owed {owed:g}, while {starved[0]} waits"
        elif rivals and held[queue.name] > guaranteed + _ROUNDING:
            own = _BORROWING, f"{holds} and would be guaranteed {guaranteed:g}"
        risks[queue.name] = max(own, risks.get(queue.parent or "", own), key=lambda risk: risk[0])
    return risks

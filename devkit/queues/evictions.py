"""Whom KAI would evict to start a gang: to repack the nodes, by reclaim, or by preemption.

The rules for who may be evicted are KAI's. Its search is wider than this greedy one, so where several
choices are valid it may make another.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from devkit.queues.nodes import Amounts, total
from devkit.queues.snapshot import Group, Pod, Room, Snapshot, bounds, largest_first
from devkit.queues.tree import Queue

_MOST_REPACKED = 16  # KAI's --max-consolidation-preemptees

Held = dict[str, Amounts]  # by queue


@dataclass(frozen=True, eq=False)
class Victim:
    """Pods that go together: a gang's core, or one elastic pod."""

    group: Group
    pods: Sequence[Pod]
    safe_until: float = 0  # the end of its minimum runtime

    @cached_property
    def by_node(self) -> Room:
        room: Room = defaultdict(Amounts)
        for pod in self.pods:
            room[pod.node or ""] = room[pod.node or ""].plus(pod.request)
        return dict(room)

    @cached_property
    def held(self) -> Amounts:
        return total(self.by_node.values())


@dataclass(frozen=True)
class Claim:
    """The waiting `pods` of a group, in a queue that can run work."""

    snapshot: Snapshot
    group: Group
    pods: Sequence[Pod]

    @cached_property
    def need(self) -> Amounts:
        return total(pod.request for pod in self.pods)

    @cached_property
    def lineage(self) -> list[Queue]:
        return self.snapshot.tree.lineage(self.group.queue)

    @cached_property
    def held(self) -> Held:
        return {name: usage.allocated for name, usage in self.snapshot.usage.items()}

    def over(self, bound: str, held: Mapping[str, Amounts]) -> tuple[Queue, str] | None:
        """The nearest queue whose `quota` or `limit` it would pass on top of `held`, and in what."""
        for queue in self.lineage:
            before = held.get(queue.name, Amounts())
            left = bounds(queue, bound).minus(before)
            if resource := self.need.above(left):
                return queue, resource
        return None

    def over_share(self) -> str | None:
        """The resource in which it would take its queue past its fair share, and so cannot reclaim."""
        usage = self.snapshot.usage[self.group.queue]
        return usage.allocated.plus(self.need).above(usage.fair)


def repack(claim: Claim) -> list[Victim] | None:
    """Pods that would be evicted only to start again on other nodes."""
    if not claim.group.preemptible or claim.over("limit", claim.held):
        return None
    if claim.need.above(total(claim.snapshot.free.values())):
        return None
    candidates = _candidates(claim, lambda _: True, lambda _: 0)
    smallest_first = sorted(candidates, key=lambda victim: max(pod.request.gpu for pod in victim.pods))
    search = _Search(claim, smallest_first, lambda *_: True)
    if search.run() and len(search.victims) <= _MOST_REPACKED:
        moved = [pod for victim in search.victims for pod in victim.pods]
        return search.victims if claim.snapshot.fits(moved, search.room) else None
    return None


def reclaim(claim: Claim, now: float) -> list[Victim] | None:
    if claim.over_share():
        return None
    tree, usage, queue = claim.snapshot.tree, claim.snapshot.usage, claim.group.queue
    forks = {leaf: tree.fork(queue, leaf) for leaf in tree.leaves() if leaf != queue}

    def allowed(victim: Victim, held: Held) -> bool:
        ours, theirs = forks[victim.group.queue]
        quota, theirs_now = bounds(theirs, "quota"), held[theirs.name]
        share = Amounts(*map(min, bounds(theirs, "limit"), map(max, quota, usage[theirs.name].fair)))
        within_quota = not claim.held[ours.name].plus(claim.need).above(bounds(ours, "quota"))
        return bool(theirs_now.above(share) or (within_quota and theirs_now.above(quota)))

    candidates = _candidates(
        claim, lambda other: other.queue in forks, lambda other: tree.reclaim_min_runtime(other.queue, queue)
    )
    ripe = [victim for victim in candidates if victim.safe_until <= now and allowed(victim, claim.held)]
    search = _Search(claim, ripe, allowed)
    if not search.run():
        return None
    for ours, theirs in (forks[victim.group.queue] for victim in search.victims):
        after = search.held[ours.name].plus(claim.need).gpu
        our_part = _ratio(after, usage[ours.name].fair.gpu)
        their_share = usage[theirs.name].fair.gpu
        if our_part > 1 and their_share and our_part >= search.held[theirs.name].gpu / their_share:
            return None  # it would only reverse the unfairness
    return search.victims


def preempt(claim: Claim, now: float) -> list[Victim] | None:
    group = claim.group
    runtime = claim.snapshot.tree.preempt_min_runtime(group.queue)
    candidates = _candidates(
        claim, lambda other: other.queue == group.queue and other.priority < group.priority, lambda _: runtime
    )
    search = _Search(claim, [victim for victim in candidates if victim.safe_until <= now], lambda *_: True)
    return search.victims if search.run() else None


def _candidates(
    claim: Claim, wanted: Callable[[Group], bool], runtime: Callable[[Group], float]
) -> list[Victim]:
    """From the queue furthest above its share first; in a queue, the lowest priority and then the newest."""
    usage = claim.snapshot.usage
    groups = [g for g in claim.snapshot.groups if g.preemptible and g.queue in usage and wanted(g)]
    groups.sort(key=lambda group: (-group.priority, group.created))
    left = {name: held.gpu for name, held in claim.held.items()}
    turns = {}
    for group in reversed(groups):
        if group is not claim.group:
            for victim in _victims(group, runtime(group)):
                turns[victim] = -_ratio(left[group.queue], usage[group.queue].fair.gpu)
                left[group.queue] -= victim.held.gpu
    return sorted(turns, key=turns.__getitem__)


def _victims(group: Group, runtime: float) -> Iterator[Victim]:
    core, elastic = ([pod for pod in pods if pod.node] for pods in group.split())
    yield from (Victim(group, [pod]) for pod in elastic)
    if core:
        yield Victim(group, core, group.started + runtime if runtime else 0)


def _ratio(amount: float, share: float) -> float:
    return amount / share if share else math.inf if amount else 0


class _Search:
    """Places a claim's pods one by one, evicting as few candidates as each needs."""

    def __init__(
        self, claim: Claim, candidates: Sequence[Victim], allowed: Callable[[Victim, Held], bool]
    ) -> None:
        self._claim, self._allowed = claim, allowed
        self._candidates = dict.fromkeys(candidates)
        self.room = dict(claim.snapshot.free)
        self.held = claim.held
        self.victims: list[Victim] = []

    def run(self) -> bool:
        claim = self._claim
        while over := claim.over("limit", self.held):
            if not (victim := next(filter(lambda v: self._relieves(v, *over), self._candidates), None)):
                return False
            self._evict(victim)
        for pod in largest_first(claim.pods):
            if not claim.snapshot.place(pod, self.room):
                for victim in self._clearing(pod):
                    self._evict(victim)
                if not claim.snapshot.place(pod, self.room):
                    return False
        return bool(self.victims)

    def _relieves(self, victim: Victim, queue: Queue, resource: str) -> bool:
        below = queue in self._claim.snapshot.tree.lineage(victim.group.queue)
        return below and victim.held.of(resource) > 0 and self._allowed(victim, self.held)

    def _clearing(self, pod: Pod) -> list[Victim]:
        """The victims on the first node that the candidates, taken in turn, clear for the pod."""
        usable = set(self._claim.snapshot.usable(pod.placement))
        aside: dict[str, tuple[list[Victim], Amounts, Held]] = {}
        for victim in self._candidates:
            for node in filter(usable.__contains__, victim.by_node):
                chosen, room, held = aside.get(node, ([], self.room[node], self.held))
                lacking = pod.request.above(room)
                if lacking and victim.by_node[node].of(lacking) and self._allowed(victim, held):
                    chosen, room = [*chosen, victim], room.plus(victim.by_node[node])
                    if not pod.request.above(room):
                        return _needed(chosen, node, room.minus(pod.request))
                    aside[node] = chosen, room, self._without(victim, held)
        return []

    def _evict(self, victim: Victim) -> None:
        del self._candidates[victim]
        self.victims.append(victim)
        self.held = self._without(victim, self.held)
        for node in victim.by_node.keys() & self.room.keys():
            self.room[node] = self.room[node].plus(victim.by_node[node])

    def _without(self, victim: Victim, held: Held) -> Held:
        lineage = self._claim.snapshot.tree.lineage(victim.group.queue)
        return held | {queue.name: held[queue.name].minus(victim.held) for queue in lineage}


def _needed(chosen: list[Victim], node: str, spare: Amounts) -> list[Victim]:
    """A large victim can make the earlier, small ones needless."""
    needed = []
    for victim in reversed(chosen):
        if victim.by_node[node].above(spare):
            needed.append(victim)
        else:
            spare = spare.minus(victim.by_node[node])
    return needed[::-1]

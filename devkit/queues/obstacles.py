"""What keeps a gang waiting, from faults that never pass to GPUs that are merely in use."""

from collections import Counter

from devkit.core.diagnosis import Diagnosis, some
from devkit.core.units import counted
from devkit.queues.evictions import Claim
from devkit.queues.nodes import Amounts, total
from devkit.queues.snapshot import Group, Room, Snapshot, bounds, largest_first
from devkit.queues.tree import POOL_LABEL, RESOURCES, Queue


def in_queue(snapshot: Snapshot, group: Group) -> Diagnosis | None:
    if refusal := snapshot.tree.refusal(group.queue):
        return Diagnosis("queue", *refusal)
    where = f"it is in {_pool(group.pool)}"
    for queue in snapshot.tree.lineage(group.queue):
        if queue.pool != group.pool:
            cause = f"{where}, and {_queue(queue, group)} is in {_pool(queue.pool)}"
            fix = f"give the job, its queue and every ancestor the same {POOL_LABEL} label"
            return Diagnosis("node-pool", cause, fix)
    if all(node.pool != group.pool for node in snapshot.nodes):
        return Diagnosis("node-pool", f"{where}, which has no nodes", f"check the nodes' {POOL_LABEL} label")
    return None


def in_gang(group: Group) -> Diagnosis | None:
    present = len(group.split()[0])
    if gated := [pod.name for pod in group.pods if pod.gated and present < group.size]:
        fix = "ask the controller that set spec.schedulingGates to lift them"
        return Diagnosis("gated", f"a scheduling gate holds back {some(gated)}", fix)
    if present < group.size:
        return Diagnosis(
            "incomplete",
            f"PodGroup {group.name!r} starts {group.size} pods together, and has only {present}",
            "start the rest of the gang, or lower the PodGroup's minMember",
        )
    return None


def for_good(claim: Claim) -> Diagnosis | None:
    """What no eviction can change."""
    if over := claim.over("limit", {}):
        queue, resource = over
        limit = _show(bounds(queue, "limit"), resource)
        cause = f"{_needs(claim, resource)}, and {_queue(queue, claim.group)} has a limit of {limit}"
        omitted = "" if queue.budgets[resource].limit else "; one that is left out is 0, and -1 is unlimited"
        return Diagnosis("limit", cause, f"ask for less, or raise that limit{omitted}")
    fixed = {name: usage.non_preemptible for name, usage in claim.snapshot.usage.items()}
    if not claim.group.preemptible and (over := claim.over("quota", fixed)):
        queue, resource = over
        taken = fixed[queue.name].of(resource)
        return Diagnosis(
            "non-preemptible",
            f"it is non-preemptible and cannot borrow: {_needs(claim, resource)}, and "
            f"{_queue(queue, claim.group)} has a quota of {_show(bounds(queue, 'quota'), resource)}"
            + (f", of which non-preemptible jobs hold {_number(taken)}" if taken else ""),
            "give it a priority class below 100, such as 'train', or raise that quota",
        )
    return _no_nodes(claim) or _too_large(claim)


def for_now(claim: Claim) -> Diagnosis:
    """Why a gang that would fit an empty cluster can neither start nor evict."""
    snapshot, group = claim.snapshot, claim.group
    if over := claim.over("limit", claim.held):
        queue, resource = over
        below = {queue.name, *snapshot.tree.leaves(queue.name)}
        jobs = [other for other in snapshot.groups if other.queue in below and other.held.of(resource)]
        held, limit = _number(claim.held[queue.name].of(resource)), _show(bounds(queue, "limit"), resource)
        return Diagnosis(
            "limit",
            f"{_needs(claim, resource)}, and {_queue(queue, group)} holds {held} of its limit of {limit}",
            f"wait for {some(jobs)} to end, or raise that limit",
        )
    room = _room(claim, snapshot.free)
    free = total(Amounts(*(max(amount, 0) for amount in amounts)) for amounts in room.values())
    if short := claim.need.above(free):
        return _holders(claim, short, f"{_needs(claim, short)}, with {_number(free.of(short))} free", room)
    largest = largest_first(claim.pods)[0].request
    resource = largest.above(max(room.values())) or next(r for r in RESOURCES if largest.of(r))
    most = max(room.values(), key=lambda amounts: amounts.of(resource))
    return Diagnosis(
        "fragmented",
        f"the free {_show(free, resource)} are fragmented: {_needs(claim, resource)}, with "
        f"{_number(largest.of(resource))} on one node, and too few nodes have that free "
        f"(the emptiest has {_number(most.of(resource))})",
        "use more and smaller pods, or wait for a node to empty; `devkit occupancy` shows what fits",
    )


def _holders(claim: Claim, resource: str, shortage: str, room: Room) -> Diagnosis:
    snapshot, ours = claim.snapshot, claim.group.queue
    holders = [g for g in snapshot.groups if any(p.node in room and p.request.of(resource) for p in g.pods)]
    holders.sort(key=lambda group: -group.held.of(resource))
    rivals = set(snapshot.tree.leaves()) - {ours}
    others = [group for group in holders if group.queue in rivals]
    wait = f"wait for {some(holders)} to end" if holders else "wait"
    if not others:
        cause = f"{shortage}; the rest is with jobs of its own queue {ours!r}, which it cannot preempt"
        return Diagnosis("own-queue", cause, f"{wait}, or give it a higher priority class than theirs")

    sides = {side.name: side for side in (snapshot.tree.fork(ours, group.queue)[1] for group in others)}
    if not any(claim.held[name].above(bounds(side, "quota")) for name, side in sides.items()):
        holdings = some(f"queue {name!r} holds {_number(claim.held[name].of(resource))}" for name in sides)
        cause = f"{shortage}; {holdings} within quota, which is never reclaimed"
        return Diagnosis("within-quota", cause, f"{wait}, or move quota to {ours!r}")
    if over := claim.over_share():
        after = claim.held[ours].plus(claim.need)
        return Diagnosis(
            "over-share",
            f"{shortage}; it cannot reclaim, as queue {ours!r} would then hold {_show(after, over)}, "
            f"and its fair share is {_number(snapshot.usage[ours].fair.of(over))}",
            f"{wait}, ask for less, or raise the quota of {ours!r}",
        )
    fixed = [group for group in others if not group.preemptible]
    return Diagnosis(
        "protected",
        f"{shortage}; reclaim cannot free enough, as the holders are within their fair share"
        + (f" or, like {fixed[0]}, non-preemptible" if fixed else ""),
        f"{wait}, or ask for less; `devkit fairshare` shows the shares",
    )


def _no_nodes(claim: Claim) -> Diagnosis | None:
    snapshot = claim.snapshot
    if claim.need.gpu and not any(node.size.gpu for node in snapshot.nodes):
        return Diagnosis(
            "no-gpus",
            "no node offers a GPU",
            "check that NVIDIA's device plugin runs: it needs nodes labelled nvidia.com/gpu.present=true",
        )
    for pod in {(pod.placement, bool(pod.request.gpu)): pod for pod in claim.pods}.values():
        nodes = [node for node in snapshot.nodes if node.size.gpu or not pod.request.gpu]
        objections = Counter(pod.placement.objection(node) for node in nodes)
        if None not in objections:
            reasons = some(f"{counted(count, 'node')} {why}" for why, count in objections.most_common())
            fix = "correct its nodeSelector, affinity or tolerations, or uncordon a node"
            return Diagnosis("no-node", f"no node will take it: it found {reasons}", fix)
    return None


def _too_large(claim: Claim) -> Diagnosis | None:
    if claim.snapshot.fits(claim.pods, claim.snapshot.capacity):
        return None
    sizes = {node.name: node.size for node in claim.snapshot.nodes}
    if claim.snapshot.fits(claim.pods, sizes):
        return _outside(claim)
    room = _room(claim, sizes)
    whole, largest = total(room.values()), Amounts(*map(max, zip(*room.values(), strict=True)))
    for pod in largest_first(claim.pods):
        if resource := pod.request.above(largest):
            cause = f"one pod needs {_show(pod.request, resource)}, and the largest node that it may use has"
            return Diagnosis("too-large", f"{cause} {_show(largest, resource)}", "ask for less in each pod")
    if resource := claim.need.above(whole):
        cause = f"{_needs(claim, resource)}, and the nodes that it may use have {_show(whole, resource)}"
    else:
        cause = f"its {len(claim.pods)} pods cannot be packed onto the nodes, even when those are empty"
    return Diagnosis("too-large", cause, "ask for fewer or smaller pods")


def _outside(claim: Claim) -> Diagnosis:
    room = _room(claim, claim.snapshot.capacity)
    resource = claim.need.above(total(room.values())) or next(r for r in RESOURCES if claim.need.of(r))
    pods = sorted(
        (pod for pod in claim.snapshot.outside if pod.node in room), key=lambda p: -p.request.of(resource)
    )
    cause = (
        f"{_needs(claim, resource)}, and pods that are in no queue leave too little; KAI cannot evict those"
    )
    return Diagnosis(
        "outside", cause, f"ask for less, or end {some(f'{p.namespace}/{p.name}' for p in pods)}"
    )


def _room(claim: Claim, room: Room) -> Room:
    """The part of `room` that the gang may use. The GPUs count only where its GPU pods may go."""
    kinds = {(pod.placement, bool(pod.request.gpu)) for pod in claim.pods}
    usable = claim.snapshot.usable
    for_gpus = {node for placement, gpus in kinds if gpus for node in usable(placement)}
    nodes = (node for placement, _ in kinds for node in usable(placement))
    return {node: room[node] if node in for_gpus else room[node]._replace(gpu=0) for node in nodes}


def _needs(claim: Claim, resource: str) -> str:
    subject = "it needs" if len(claim.pods) == 1 else f"its gang of {len(claim.pods)} pods needs"
    return f"{subject} {_show(claim.need, resource)}"


def _show(amounts: Amounts, resource: str) -> str:
    return RESOURCES[resource].show(round(amounts.of(resource), 4))


def _number(amount: float) -> str:
    return f"{amount:.0f}" if amount >= 100 else f"{round(amount, 2):g}"


def _queue(queue: Queue, group: Group) -> str:
    return f"queue {queue.name!r}" + ("" if queue.name == group.queue else f", above {group.queue!r},")


def _pool(pool: str) -> str:
    return f"node pool {pool!r}" if pool else "the default node pool"

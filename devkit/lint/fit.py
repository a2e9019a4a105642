"""Rules for whether a gang could ever start: in its queue, and on the nodes if they are known."""

from collections.abc import Iterator
from dataclasses import replace

from devkit.core.objects import QUEUE_LABEL, Obj, allocatable, dig, name_of
from devkit.core.units import counted
from devkit.lint.findings import Fault, LintContext, error, warning
from devkit.queues import gangs
from devkit.queues.feasibility import Excess, permanent_excesses, pods_that_fit
from devkit.queues.gangs import Gang, Keys, Member
from devkit.queues.nodes import Amounts, exceeds
from devkit.queues.tree import DEFAULT_QUEUE, RESOURCES


def check(workload: Obj, scene: LintContext) -> Iterator[Fault]:
    """Check that a workload's queue runs work, and that its gang fits the queue and the nodes."""
    by_hand = gangs.is_grouped_by_hand(workload)
    group = namespace_of(workload), gangs.pod_group_name(workload) or ""
    pod_group = scene.pod_groups.get(group)
    gang = gangs.gang_of(workload, scene.priorities, pod_group if by_hand else None)
    keys = _queue_keys(workload, gang)
    if not by_hand:
        yield from _queue(gang.queue, keys, scene)
    # Where several workloads share a PodGroup, `check_pod_group` adds them up instead.
    if not by_hand or (pod_group and len(scene.grouped[group]) == 1):
        yield from _budgets(gang, keys, scene)
    if scene.cluster.nodes:
        for fault in _nodes(gang, scene):
            fix = f"it waits unless an autoscaler adds nodes; else {fault.fix}"
            yield warning(fault.keys, fault.message, fix) if scene.cluster.may_grow else fault


def check_pod_group(pod_group: Obj, scene: LintContext) -> Iterator[Fault]:
    """Check a hand-made PodGroup against its queue and the workloads that name it."""
    yield from _queue(dig(pod_group, "spec", "queue") or DEFAULT_QUEUE, ("spec", "queue"), scene)
    workloads = scene.grouped.get((namespace_of(pod_group), name_of(pod_group)), [])
    members = [member for workload in workloads for member in gangs.members_of(workload)]
    needed = int(dig(pod_group, "spec", "minMember") or 1)
    made = sum(member.pods for member in members)
    if 0 < made < needed:
        message = (
            f"minMember is {needed}, and only {counted(made, 'pod')} here would join it: none would start"
        )
        yield warning(("spec", "minMember"), message, "lower it, or add the other pods")
    if len(workloads) > 1:
        gang = gangs.gang_of(workloads[0], scene.priorities, pod_group)
        smallest = replace(gang, members=_smallest_pods(members, needed))
        yield from _budgets(smallest, ("spec", "queue"), scene)


def _smallest_pods(members: list[Member], count: int) -> tuple[Member, ...]:
    """The members, with minimums that add up to `count` pods with as few GPUs as can be."""
    chosen = []
    for member in sorted(members, key=Member.request):
        taken = min(member.pods, count)
        chosen.append(replace(member, minimum=taken))
        count -= taken
    return tuple(chosen)


def namespace_of(obj: Obj) -> str:
    """The namespace that a manifest states, or `default`."""
    return str(dig(obj, "metadata", "namespace") or "default")


def _queue_keys(workload: Obj, gang: Gang) -> Keys:
    """The path to the label that names the queue, or to where that label belongs."""
    holders = [((), workload), *((member.keys, member.template) for member in gang.members)]
    keys = next((keys for keys, holder in holders if gangs.label(holder, QUEUE_LABEL)), ())
    return (*keys, "metadata", "labels", QUEUE_LABEL)


def _queue(name: str, keys: Keys, scene: LintContext) -> Iterator[Fault]:
    if name not in scene.tree and not scene.complete:
        return
    refusal = scene.tree.refusal(name)
    if refusal:
        message, fix = refusal
        yield error(keys, message, fix)


def _budgets(gang: Gang, keys: Keys, scene: LintContext) -> Iterator[Fault]:
    """For each resource, the tightest limit that the gang passes, or else the tightest quota."""
    lineage = [queue for queue in scene.tree.lineage(gang.queue) if queue.name not in scene.unreadable]
    need = Amounts(*(gang.total(resource) for resource in RESOURCES))
    found = permanent_excesses(lineage, need, gang.preemptible, non_preemptible={})
    for resource in RESOURCES:
        passed = [excess for excess in found if excess.resource == resource]
        limits = [excess for excess in passed if excess.bound == "limit"]
        if passed:
            tightest = min(limits or passed, key=lambda excess: excess.allowed)
            yield _beyond_budget(gang, tightest, keys)


def _beyond_budget(gang: Gang, excess: Excess, keys: Keys) -> Fault:
    need = RESOURCES[excess.resource].show(gang.total(excess.resource))
    cause = f"it needs {need} at once, and {excess.describe(gang.queue)}"
    if excess.bound == "limit":
        return error(keys, cause, "ask for less, or raise that limit")
    message = f"it is non-preemptible (class {gang.priority_class!r}) and cannot borrow: {cause}"
    return error(keys, message, f"raise that quota, or make it preemptible, as {gangs.DEFAULT_CLASS!r} is")


def _nodes(gang: Gang, scene: LintContext) -> Iterator[Fault]:
    for name, resource in RESOURCES.items():
        sizes = [allocatable(node, resource.key) / resource.scale for node in scene.cluster.nodes]
        for member in gang.members:
            each = member.request(name)
            room = pods_that_fit(each, sizes) if each else member.minimum
            if room < member.minimum:
                yield error(
                    member.keys,
                    f"it needs {counted(member.minimum, 'pod')} of {resource.show(each)} at once, and even "
                    f"empty the nodes hold {room}; the largest has {resource.show(max(sizes))}",
                    "ask for fewer or smaller pods",
                )
                return
        need = gang.total(name)
        present = sum(sizes)
        if exceeds(need, present):
            message = f"it needs {resource.show(need)} at once, and the nodes have {resource.show(present)}"
            yield error(("spec",), message, "ask for less")

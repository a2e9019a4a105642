"""Rules for whether a gang could ever start: in its queue, and on the nodes if they are known."""

from collections.abc import Iterator
from dataclasses import replace

from devkit.core.objects import QUEUE_LABEL, Obj, allocatable, dig, name_of
from devkit.core.units import counted
from devkit.lint.findings import Fault, Scene, error, exceeds, warning
from devkit.queues import gangs
from devkit.queues.gangs import Gang, Keys, Member
from devkit.queues.tree import DEFAULT_QUEUE, RESOURCES


def check(workload: Obj, scene: Scene) -> Iterator[Fault]:
    by_hand = gangs.is_grouped_by_hand(workload)
    group = namespace_of(workload), gangs.pod_group_name(workload) or ""
    pod_group = scene.pod_groups.get(group)
    gang = gangs.gang_of(workload, scene.priorities, pod_group if by_hand else None)
    keys = _queue_keys(workload, gang)
    if not by_hand:
        yield from _queue(gang.queue, keys, scene)
    if not by_hand or (pod_group and len(scene.grouped[group]) == 1):  # or its PodGroup adds them all up
        yield from _budgets(gang, keys, scene)
    if scene.cluster.nodes:
        yield from _nodes(gang, scene)


def check_pod_group(pod_group: Obj, scene: Scene) -> Iterator[Fault]:
    yield from _queue(dig(pod_group, "spec", "queue") or DEFAULT_QUEUE, ("spec", "queue"), scene)
    workloads = scene.grouped.get((namespace_of(pod_group), name_of(pod_group)), [])
    members = [member for workload in workloads for member in gangs.members_of(workload)]
    needed, made = int(dig(pod_group, "spec", "minMember") or 1), sum(member.pods for member in members)
    if 0 < made < needed:
        message = (
            f"minMember is {needed}, and only {counted(made, 'pod')} here would join it: none would start"
        )
        yield warning(("spec", "minMember"), message, "lower it, or add the other pods")
    if len(workloads) > 1:
        least = []
        for member in sorted(members, key=Member.request):
            least.append(replace(member, minimum=min(member.pods, needed)))
            needed -= least[-1].minimum
        gang = replace(gangs.gang_of(workloads[0], scene.priorities, pod_group), members=tuple(least))
        yield from _budgets(gang, ("spec", "queue"), scene)


def namespace_of(obj: Obj) -> str:
    return str(dig(obj, "metadata", "namespace") or "default")


def _queue_keys(workload: Obj, gang: Gang) -> Keys:
    holders = [((), workload), *((member.keys, member.template) for member in gang.members)]
    keys = next((keys for keys, holder in holders if gangs.label(holder, QUEUE_LABEL)), ())
    return (*keys, "metadata", "labels", QUEUE_LABEL)


def _queue(name: str, keys: Keys, scene: Scene) -> Iterator[Fault]:
    if (name in scene.tree or scene.complete) and (refusal := scene.tree.refusal(name)):
        yield error(keys, *refusal)


def _budgets(gang: Gang, keys: Keys, scene: Scene) -> Iterator[Fault]:
    """Limits hold at every level, and so do quotas for work that cannot be preempted."""
    lineage = [queue for queue in scene.tree.lineage(gang.queue) if queue.name not in scene.unreadable]
    for name, resource in RESOURCES.items():
        need = gang.total(name)
        needs = f"it needs {resource.show(need)} at once"
        for bound in ("limit",) if gang.preemptible else ("limit", "quota"):
            amounts = {queue.name: getattr(queue.budgets[name], bound) for queue in lineage}
            tightest = min(amounts, key=amounts.__getitem__, default=None)
            if tightest is None or not exceeds(need, amounts[tightest]):
                continue
            where = f"queue {tightest!r}" + ("" if tightest == gang.queue else f", above {gang.queue!r},")
            cause = f"{needs}, and {where} has a {bound} of {resource.show(amounts[tightest])}"
            if bound == "limit":
                yield error(keys, cause, "ask for less, or raise that limit")
            else:
                message = f"it is non-preemptible (class {gang.priority_class!r}) and cannot borrow: {cause}"
                yield error(
                    keys, message, f"raise that quota, or make it preemptible, as {gangs.DEFAULT_CLASS!r} is"
                )
            break


def _nodes(gang: Gang, scene: Scene) -> Iterator[Fault]:
    for name, resource in RESOURCES.items():
        sizes = [allocatable(node, resource.key) / resource.scale for node in scene.cluster.nodes]
        for member in gang.members:
            each = member.request(name)
            room = sum(int(size / each + 1e-6) for size in sizes) if each else member.minimum
            if room < member.minimum:
                yield error(
                    member.keys,
                    f"it needs {counted(member.minimum, 'pod')} of {resource.show(each)} at once, and even "
                    f"empty the nodes hold {room}; the largest has {resource.show(max(sizes))}",
                    "ask for fewer or smaller pods",
                )
                return
        need, present = gang.total(name), sum(sizes)
        if exceeds(need, present):
            message = f"it needs {resource.show(need)} at once, and the nodes have {resource.show(present)}"
            yield error(("spec",), message, "ask for less")

"""Rules for queues: the structure of the tree, and its numbers."""

from collections.abc import Iterator

from devkit.core.names import suggest
from devkit.core.objects import Obj, allocatable, dig, name_of
from devkit.lint.findings import Fault, LintContext, error, warning
from devkit.queues.nodes import exceeds
from devkit.queues.tree import RESOURCES, UNLIMITED, Queue, QueueTree

_PARENT = ("spec", "parentQueue")


def structure(tree: QueueTree) -> Iterator[tuple[str, Fault]]:
    """The queues that KAI cannot place in a tree, each with its fault."""
    for queue in tree.orphans():
        parent = str(queue.parent)
        message = f"its parent {parent!r} does not exist, so KAI drops it and every queue below it"
        fix = f"add that queue, or correct the name: {suggest(parent, tree.keys() - {queue.name})}"
        yield queue.name, error(_PARENT, message, fix)
    for ring in tree.cycles():
        for name in ring:
            message = f"its parent {tree[name].parent!r} leads back to it, so this cycle has no root"
            yield name, error(_PARENT, message, "remove parentQueue from the queue that belongs on top")


def numbers(obj: Obj, scene: LintContext) -> Iterator[Fault]:
    """Check a queue's quotas and limits against each other, and against those of its children."""
    queue = Queue.from_object(obj)
    for name, resource in RESOURCES.items():
        keys = ("spec", "resources", name)
        budget = queue.budgets[name]
        if dig(obj, *keys, "limit") is None:
            # A queue for CPU work alone can do without GPUs.
            report = warning if name == "gpu" and not budget.quota else error
            yield report(
                keys,
                f"it sets no {name} limit, which KAI reads as 0: no pod that asks for {name} can start",
                f"set resources.{name}.limit; -1 is no limit",
            )
        elif budget.quota != UNLIMITED and exceeds(budget.quota, budget.limit):
            yield warning(
                (*keys, "quota"),
                f"its quota of {resource.show(budget.quota)} is above its limit of "
                f"{resource.show(budget.limit)}, and the limit wins",
                "lower the quota, or raise the limit; -1 is no limit",
            )
        else:
            yield from _overcommitted(queue, name, scene)


def _overcommitted(queue: Queue, resource: str, scene: LintContext) -> Iterator[Fault]:
    promised = sum(_guarantee(child, resource) for child in scene.tree.children(queue.name))
    own = _guarantee(queue, resource)
    both_unlimited = promised == UNLIMITED and queue.budgets[resource].quota == UNLIMITED
    if exceeds(promised, own) and not both_unlimited:
        show = RESOURCES[resource].show
        bound = "quota" if own == queue.budgets[resource].quota else "limit"
        yield warning(
            ("spec", "resources", resource, bound),
            f"it is oversubscribed: the quotas of its children add up to {show(promised)}, "
            f"and its own {bound} is {show(own)}",
            f"raise its {bound} or lower theirs; KAI allows this, but cannot honour them all at once",
        )


def capacity(queues: list[Obj], scene: LintContext) -> Iterator[tuple[str, Fault]]:
    """Warn if the quotas promise more GPUs than the nodes have, naming one of `queues` that takes part.

    Work within quota is never reclaimed, so such quotas go to whoever comes first.
    """
    if not scene.cluster.nodes:
        return
    promising = _topmost_guarantees(scene.tree)
    promised = sum(promising.values())
    present = sum(allocatable(node) for node in scene.cluster.nodes)
    culprit = next((name for name in map(name_of, queues) if name in promising), None)
    if culprit and exceeds(promised, present):
        show = RESOURCES["gpu"].show
        message = (
            f"the quotas at the top of the tree add up to {show(promised)}, and the nodes have {present:g}"
        )
        fix = "lower the quotas: work within quota is never reclaimed, whatever the priorities"
        yield culprit, warning(("spec", "resources", "gpu", "quota"), message, fix)


def _topmost_guarantees(tree: QueueTree) -> dict[str, float]:
    """The GPUs guaranteed to each root. The children of a queue with unlimited quota stand in for it."""
    guarantees = {}
    pending = list(tree.children(None))
    while pending:
        queue = pending.pop()
        if queue.budgets["gpu"].quota == UNLIMITED:
            pending += tree.children(queue.name)
        elif _guarantee(queue, "gpu"):
            guarantees[queue.name] = _guarantee(queue, "gpu")
    return guarantees


def _guarantee(queue: Queue, resource: str) -> float:
    return min(queue.budgets[resource].quota, queue.budgets[resource].limit)

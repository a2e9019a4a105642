"""Faults in queues and workloads that the API server lets through, or explains badly.

An object's shape is checked first. The other rules see only objects of sound shape.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from devkit.core.documents import line_of
from devkit.core.errors import UsageError
from devkit.core.manifests import Manifest
from devkit.core.objects import Obj, dig, name_of
from devkit.lint import fit, grouping, pods, queues, ray, shapes
from devkit.lint.findings import ClusterObjects, Fault, Finding, LintContext, error
from devkit.lint.schemas import shape_of
from devkit.queues.gangs import (
    RAY_KINDS,
    STOCK_PRIORITIES,
    WORKLOAD_KINDS,
    is_grouped_by_hand,
    members_of,
    pod_group_name,
)
from devkit.queues.tree import DEFAULT_QUEUE, RESOURCES, UNLIMITED, Budget, Queue, QueueTree

__all__ = ["ClusterObjects", "Finding", "errors_in", "is_checked", "lint", "queue_tree", "shape_errors"]

_OPEN = dict.fromkeys(RESOURCES, Budget(quota=0, limit=UNLIMITED, weight=1))
_STOCK_PARENT = Queue("default-parent-queue", None, _OPEN)
_STOCK_QUEUES = [_STOCK_PARENT, Queue(DEFAULT_QUEUE, _STOCK_PARENT.name, _OPEN)]

_Faults = list[tuple[Manifest, Fault]]


@dataclass
class _ShapeCheck:
    """Manifests, sorted by whether the other rules can read them."""

    sound: list[Manifest] = field(default_factory=list)
    unsound: list[Manifest] = field(default_factory=list)
    faults: _Faults = field(default_factory=list)  # of shape, in both


def lint(
    manifests: Sequence[Manifest], cluster: ClusterObjects | None = None, *, kuberay_plugin: bool = False
) -> list[Finding]:
    """The findings, by file and line. `kuberay_plugin` says that KubeRay hands every Ray pod to KAI."""
    faults = _all_faults(manifests, cluster, kuberay_plugin)
    files = dict.fromkeys(manifest.source for manifest in manifests)
    order = {file: index for index, file in enumerate(files)}
    # A YAML alias repeats the faults of its anchor, so keep one of each.
    findings = dict.fromkeys(_locate(manifest, fault) for manifest, fault in faults)
    return sorted(findings, key=lambda finding: (order[finding.file], finding.line))


def errors_in(obj: Obj) -> list[Fault]:
    """The errors in one object taken by itself, such as a live one."""
    faults = _all_faults([Manifest(obj, "")], cluster=None, kuberay_plugin=False)
    return [fault for _, fault in faults if fault.severity == "error"]


def queue_tree(manifests: Sequence[Manifest]) -> QueueTree:
    """The queues among `manifests`. Raises UsageError unless they are readable and form a tree."""
    checked = _check_shapes(manifest for manifest in manifests if "queue" in manifest.obj["kind"].lower())
    own = [Queue.from_object(manifest.obj) for manifest in checked.sound]
    stock = [_STOCK_PARENT] if any(queue.parent == _STOCK_PARENT.name for queue in own) else []
    tree = QueueTree([*stock, *own])
    for manifest, fault in [*checked.faults, *_tree_faults(checked.sound, tree)]:
        if fault.severity == "error":
            finding = _locate(manifest, fault)
            raise UsageError(f"{finding.file}:{finding.line}: {finding.message}", fix=finding.fix)
    return tree


def shape_errors(manifest: Manifest) -> list[Finding]:
    """The errors of shape in a manifest. With none, other code can read the object without care."""
    faults = _check_shapes([manifest]).faults
    return [_locate(manifest, fault) for _, fault in faults if fault.severity == "error"]


def is_checked(manifest: Manifest) -> bool:
    """Whether lint knows this kind of object."""
    return shape_of(manifest.obj) is not None


def _all_faults(
    manifests: Sequence[Manifest], cluster: ClusterObjects | None, kuberay_plugin: bool
) -> _Faults:
    checked = _check_shapes(manifests)
    context = _context(checked, cluster, kuberay_plugin)
    faults = [*checked.faults, *_tree_faults(checked.sound, context.tree)]
    defined = _queues_by_name(checked.sound)
    for name, fault in queues.capacity([manifest.obj for manifest in defined.values()], context):
        faults.append((defined[name], fault))
    for manifest in checked.sound:
        faults += [(manifest, fault) for fault in _rules(manifest.obj, context)]
    return faults


def _check_shapes(manifests: Iterable[Manifest]) -> _ShapeCheck:
    checked = _ShapeCheck()
    for manifest in filter(is_checked, manifests):
        found = list(shapes.check(manifest.obj, shape_of(manifest.obj)))
        readable = all(fault.severity != "error" for fault in found)
        if readable and manifest.obj["kind"] != "PriorityClass":
            found += pods.naming(manifest.obj)
        named = manifest.obj["kind"] in WORKLOAD_KINDS or dig(manifest.obj, "metadata", "name")
        if readable and named:
            checked.sound.append(manifest)
        else:
            checked.unsound.append(manifest)
        checked.faults += [(manifest, fault) for fault in found]
    return checked


def _context(checked: _ShapeCheck, cluster: ClusterObjects | None, kuberay_plugin: bool) -> LintContext:
    # A queue that cannot be read still exists, so that its one fault is not reported as many.
    unreadable = [
        Queue(str(dig(obj, "metadata", "name")), None, _OPEN) for obj in _objects(checked.unsound, "Queue")
    ]
    own_queues = [*unreadable, *map(Queue.from_object, _objects(checked.sound, "Queue"))]
    if cluster:
        existing_queues = [Queue.from_object(obj) for obj in cluster.queues]
    elif own_queues:
        existing_queues = _STOCK_QUEUES
    else:
        existing_queues = []

    live_classes = cluster.priority_classes if cluster else ()
    priorities = {} if live_classes else dict(STOCK_PRIORITIES)
    for obj in [*live_classes, *_objects(checked.sound, "PriorityClass")]:
        priorities[name_of(obj)] = obj.get("value") or 0

    grouped = defaultdict(list)
    for obj in _objects(checked.sound, *WORKLOAD_KINDS):
        if is_grouped_by_hand(obj) and not dig(obj, "metadata", "ownerReferences"):
            grouped[fit.namespace_of(obj), pod_group_name(obj) or ""].append(obj)

    return LintContext(
        tree=QueueTree([*existing_queues, *own_queues]),
        unreadable=frozenset(queue.name for queue in unreadable),
        complete=cluster.knows_queues if cluster else bool(own_queues),
        priorities=priorities,
        pod_groups={
            (fit.namespace_of(obj), name_of(obj)): obj for obj in _objects(checked.sound, "PodGroup")
        },
        grouped=grouped,
        cluster=cluster or ClusterObjects(),
        kuberay_plugin=kuberay_plugin,
    )


def _objects(manifests: list[Manifest], *kinds: str) -> list[Obj]:
    return [manifest.obj for manifest in manifests if manifest.obj["kind"] in kinds]


def _queues_by_name(sound: list[Manifest]) -> dict[str, Manifest]:
    return {name_of(manifest.obj): manifest for manifest in sound if manifest.obj["kind"] == "Queue"}


def _tree_faults(sound: list[Manifest], tree: QueueTree) -> Iterator[tuple[Manifest, Fault]]:
    defined = _queues_by_name(sound)
    for name, fault in queues.structure(tree):
        if name in defined:
            yield defined[name], fault
    for manifest in sound:
        if manifest.obj["kind"] == "Queue":
            last = defined[name_of(manifest.obj)]
            if last.obj["spec"] != manifest.obj["spec"]:
                message = f"a duplicate at {last.source}:{line_of(last.obj)} differs, and would replace it"
                yield manifest, error(("metadata", "name"), message, "remove or rename one of them")


def _rules(obj: Obj, scene: LintContext) -> Iterator[Fault]:
    if obj["kind"] == "Queue":
        yield from queues.numbers(obj, scene)
    elif obj["kind"] == "PodGroup":
        yield from fit.check_pod_group(obj, scene)
    elif obj["kind"] in WORKLOAD_KINDS:
        yield from pods.check(obj, scene)
        if obj["kind"] in RAY_KINDS:
            yield from ray.check(obj, scene)
        if not members_of(obj) or dig(obj, "metadata", "ownerReferences"):
            return  # KAI goes by the cluster that it borrows, or by its owner
        if grouping.is_for_kai(obj, scene):
            yield from grouping.check(obj, scene)
            yield from fit.check(obj, scene)
        else:
            yield from grouping.check_outsider(obj, scene)


def _locate(manifest: Manifest, fault: Fault) -> Finding:
    obj = manifest.obj
    name = dig(obj, "metadata", "name") or dig(obj, "metadata", "generateName")
    kind = obj["kind"] if obj["kind"].isalnum() else repr(obj["kind"])
    subject = f"{kind} {name!r}" if isinstance(name, str) else kind
    return Finding(
        fault.severity, f"{subject}: {fault.message}", fault.fix, manifest.source, line_of(obj, *fault.keys)
    )

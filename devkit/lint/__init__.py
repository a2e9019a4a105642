"""Faults in queues and workloads that the API server lets through, or explains badly.

An object's shape is checked first. The other rules see only objects of sound shape.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from devkit.core.documents import line_of
from devkit.core.errors import UsageError
from devkit.core.manifests import Manifest
from devkit.core.objects import Obj, dig, name_of
from devkit.lint import fit, grouping, pods, queues, ray, shapes
from devkit.lint.findings import Cluster, Fault, Finding, Scene, error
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

__all__ = ["Cluster", "Finding", "is_checked", "lint", "queue_tree", "shape_errors"]

_OPEN = dict.fromkeys(RESOURCES, Budget(quota=0, limit=UNLIMITED, weight=1))
_STOCK_PARENT = Queue("default-parent-queue", None, _OPEN)
_STOCK_QUEUES = [_STOCK_PARENT, Queue(DEFAULT_QUEUE, _STOCK_PARENT.name, _OPEN)]

_Faults = list[tuple[Manifest, Fault]]


def lint(
    manifests: Sequence[Manifest], cluster: Cluster | None = None, *, kuberay_plugin: bool = False
) -> list[Finding]:
    """The findings, by file and line. `kuberay_plugin` says that KubeRay hands every Ray pod to KAI."""
    sound, unsound, faults = _sort_by_shape(manifests)
    scene = _scene(sound, unsound, cluster, kuberay_plugin)
    faults += _tree_faults(sound, scene.tree)
    defined = _queues_by_name(sound)
    for name, fault in queues.capacity([manifest.obj for manifest in defined.values()], scene):
        faults.append((defined[name], fault))
    faults += [(manifest, fault) for manifest in sound for fault in _rules(manifest.obj, scene)]
    order = {source: index for index, source in enumerate(dict.fromkeys(m.source for m in manifests))}
    findings = dict.fromkeys(_locate(manifest, fault) for manifest, fault in faults)  # aliases repeat them
    return sorted(findings, key=lambda finding: (order[finding.file], finding.line))


def queue_tree(manifests: Sequence[Manifest]) -> QueueTree:
    """The queues among `manifests`. Raises UsageError unless they are readable and form a tree."""
    sound, _, faults = _sort_by_shape(m for m in manifests if "queue" in m.obj["kind"].lower())
    own = [Queue.from_object(manifest.obj) for manifest in sound]
    stock = [_STOCK_PARENT] if any(queue.parent == _STOCK_PARENT.name for queue in own) else []
    tree = QueueTree([*stock, *own])
    for manifest, fault in [*faults, *_tree_faults(sound, tree)]:
        if fault.severity == "error":
            finding = _locate(manifest, fault)
            raise UsageError(f"{finding.file}:{finding.line}: {finding.message}", fix=finding.fix)
    return tree


def shape_errors(manifest: Manifest) -> list[Finding]:
    """What must be right before other code can read the object."""
    faults = _sort_by_shape([manifest])[2]
    return [_locate(manifest, fault) for _, fault in faults if fault.severity == "error"]


def is_checked(manifest: Manifest) -> bool:
    """Whether lint knows this kind of object."""
    return shape_of(manifest.obj) is not None


def _sort_by_shape(manifests: Iterable[Manifest]) -> tuple[list[Manifest], list[Manifest], _Faults]:
    """The sound, the unsound, and the faults of shape in both."""
    sound: list[Manifest] = []
    unsound: list[Manifest] = []
    faults: _Faults = []
    for manifest in filter(is_checked, manifests):
        found = list(shapes.check(manifest.obj, shape_of(manifest.obj)))
        readable = all(fault.severity != "error" for fault in found)
        if readable and manifest.obj["kind"] != "PriorityClass":
            found += pods.naming(manifest.obj)
        named = manifest.obj["kind"] in WORKLOAD_KINDS or dig(manifest.obj, "metadata", "name")
        (sound if readable and named else unsound).append(manifest)
        faults += [(manifest, fault) for fault in found]
    return sound, unsound, faults


def _scene(
    sound: list[Manifest], unsound: list[Manifest], cluster: Cluster | None, kuberay_plugin: bool
) -> Scene:
    def objects(manifests: list[Manifest], kind: str) -> list[Obj]:
        return [manifest.obj for manifest in manifests if manifest.obj["kind"] == kind]

    # A queue that cannot be read still exists, so that its one fault is not reported as many.
    unreadable = [Queue(str(dig(obj, "metadata", "name")), None, _OPEN) for obj in objects(unsound, "Queue")]
    own = [*unreadable, *map(Queue.from_object, objects(sound, "Queue"))]
    present = map(Queue.from_object, cluster.queues) if cluster else _STOCK_QUEUES if own else []
    live_classes = cluster.priority_classes if cluster else ()
    classes = [*live_classes, *objects(sound, "PriorityClass")]
    grouped = defaultdict(list)
    for obj in (manifest.obj for manifest in sound if manifest.obj["kind"] in WORKLOAD_KINDS):
        if is_grouped_by_hand(obj) and not dig(obj, "metadata", "ownerReferences"):
            grouped[fit.namespace_of(obj), pod_group_name(obj) or ""].append(obj)
    return Scene(
        tree=QueueTree([*present, *own]),
        unreadable=frozenset(queue.name for queue in unreadable),
        complete=bool(cluster or own),
        priorities=({} if live_classes else STOCK_PRIORITIES)
        | {name_of(c): c.get("value") or 0 for c in classes},
        pod_groups={(fit.namespace_of(obj), name_of(obj)): obj for obj in objects(sound, "PodGroup")},
        grouped=grouped,
        cluster=cluster or Cluster(),
        kuberay_plugin=kuberay_plugin,
    )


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


def _rules(obj: Obj, scene: Scene) -> Iterator[Fault]:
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

"""What syncing a release would change, with no Helm plug-in.

The API server applies each object as Helm would, but as a dry run. Its answer has the defaults filled in,
shows edits made by hand, and proves that the user has the right.
"""

from collections.abc import Sequence

from devkit.core import documents, threads
from devkit.core.objects import Obj, dig, name_of
from devkit.stack import crds, records
from devkit.stack.changes import Change, differences
from devkit.stack.helmfile import Release
from devkit.system.api import ApiError, Forbidden, NotFound, Unauthorized
from devkit.system.kube import Kube

_ByKey = dict[tuple[str, str, str], Obj]
_MOST_CRD_DETAILS = 8


def parse(manifest: str, release: Release) -> _ByKey:
    """A release's objects and hooks by kind, namespace and name."""
    objects: list[Obj] = []
    for document in documents.parse(manifest, f"the release {release.name}"):
        if not dig(document, "kind"):
            continue
        if "items" in document:  # a List
            objects += document["items"] or []
        else:
            objects.append(document)
    return {(obj["kind"], _namespace(obj, release), name_of(obj)): obj for obj in objects}


def changes(
    kube: Kube, release: Release, wanted: _ByKey, record: records.ReleaseRecord | None
) -> list[Change]:
    """List what syncing would do to get from the installed `record` to the `wanted` objects."""
    before = parse(record.manifest, release) if record else {}

    def change(key: tuple[str, str, str]) -> Change | None:
        old, new = before.get(key), wanted.get(key)
        if _annotation(new or old, "helm.sh/hook"):
            return _hook(old, new) if record else None
        return _applied(kube, release, new) if new else _removed(kube, release, before[key])

    return [found for found in threads.map_all(change, wanted | before, at_once=8) if found]


def crd_changes(kube: Kube, definitions: Sequence[Obj]) -> list[Change]:
    """What `crds.apply` would do. A schema has thousands of fields, so only the first few are listed."""
    found = []
    for definition in definitions:
        live = kube.find(crds.KIND, name_of(definition))
        if crds.belongs_to_a_release(live):
            continue
        if not live:
            crds.write(kube, definition, dry_run=True)  # to prove the right
            found.append(Change.of("add", definition))
        elif details := differences(live, crds.write(kube, definition, dry_run=True)):
            if len(details) > _MOST_CRD_DETAILS:
                details[_MOST_CRD_DETAILS:] = [f"and {len(details) - _MOST_CRD_DETAILS} more"]
            found.append(Change.of("change", definition, details))
    return found


def _applied(kube: Kube, release: Release, obj: Obj) -> Change | None:
    live = _find(kube, release, obj)
    try:
        placed = obj | {"metadata": obj["metadata"] | {"namespace": _namespace(obj, release)}}
        result = kube.apply(placed, dry_run=True, manager="helm")
    except (Unauthorized, Forbidden):
        raise
    except ApiError as error:  # its namespace, CRD or webhook may come with this very apply
        answer = error.status if obj["kind"] == "Secret" else error.problem
        details = [] if isinstance(error, NotFound) else [f"the server would not preview it: {answer}"]
    else:
        if obj["kind"] == "Queue":  # queue_release.finish drops the fields that others have set
            result["spec"] = obj["spec"]
        details = differences(live, result) if live else []
    if not live:
        return Change.of("add", obj, details)
    owner, namespace = records.owner_of(live)
    if (owner, namespace) != (release.name, release.namespace):
        taken = [f"from the Helm release {owner} in {namespace}"] if owner else []
        return Change.of("adopt", obj, taken + details)
    return Change.of("change", obj, details) if details else None


def _removed(kube: Kube, release: Release, obj: Obj) -> Change | None:
    live = _find(kube, release, obj)
    if not live or _annotation(live, "helm.sh/resource-policy") == "keep":
        return None
    return Change.of("remove", obj)


def _hook(old: Obj | None, new: Obj | None) -> Change | None:
    """Compare two revisions of a hook. No live object is left of it, but KAI's configuration is in one."""
    if old and new:
        details = differences(old, new)
        return Change.of("change", new, details) if details else None
    return Change.of("add", new, ["a hook"]) if new else None


def _find(kube: Kube, release: Release, obj: Obj) -> Obj | None:
    return kube.find(f"{obj['apiVersion']}/{obj['kind']}", name_of(obj), _namespace(obj, release))


def _namespace(obj: Obj, release: Release) -> str:
    return dig(obj, "metadata", "namespace") or release.namespace


def _annotation(obj: Obj | None, key: str) -> str:
    return str(dig(obj, "metadata", "annotations", key, default=""))

"""`--patch`: a user's changes to the pod templates, merged as kubectl would merge them."""

from typing import Any

from devkit.core.errors import UsageError
from devkit.core.objects import Obj, dig

ROLES = ("head", "worker", "gym")


def apply(template: Obj, patches: list[Obj], role: str) -> Obj:
    """A patch's `metadata` and `spec` go to every pod, and those below a role to that role alone."""
    for patch in patches:
        template = _merge(template, {key: value for key, value in patch.items() if key not in ROLES})
        template = _merge(template, patch.get(role) or {})
        _check(template)
    return template


def _check(template: Obj) -> None:
    """Only what devkit goes on to edit. Lint and the API server judge the rest."""
    containers = dig(template, "spec", "containers")
    if not (isinstance(containers, list) and containers and all(dig(one, "name") for one in containers)):
        raise UsageError(
            "the patch leaves the pods with no list of named containers",
            fix="write `spec: {containers: [{name: ray, ...}]}`, or leave `spec` out",
        )
    if not isinstance(dig(template, "metadata", "labels"), dict):
        raise UsageError("the patch removes the pods' labels", fix="give `metadata` keys, or leave it out")
    if not isinstance(template["metadata"].get("annotations", {}), dict):
        raise UsageError("the patch's annotations are no mapping", fix="write `annotations: {KEY: VALUE}`")


def _merge(base: Any, change: Any, field: str = "") -> Any:
    """Null removes a key. Lists of named things merge by name, and other lists are replaced."""
    if isinstance(base, dict) and isinstance(change, dict):
        merged = {**base, **{key: _merge(base.get(key), value, key) for key, value in change.items()}}
        return {key: value for key, value in merged.items() if value is not None}
    key = "mountPath" if field == "volumeMounts" else "name"
    if isinstance(base, list) and isinstance(change, list):
        if all(isinstance(entry, dict) and isinstance(entry.get(key), str) for entry in [*base, *change]):
            entries = {entry[key]: entry for entry in base}
            for entry in change:
                entries[entry[key]] = _merge(entries.get(entry[key]), entry)
            return list(entries.values())
        if field in ("tolerations", "envFrom"):
            return [*base, *(entry for entry in change if entry not in base)]
    return change

"""What applying would do to one object, field by field. A Secret's values never get into a Change."""

import difflib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from devkit.core.objects import Obj, dig, name_of

Action = Literal["add", "change", "adopt", "remove"]

_BOOKKEEPING = {
    "app.kubernetes.io/managed-by",
    "helm.sh/resource-policy",
    "kubectl.kubernetes.io/last-applied-configuration",
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
}
_UNSET = object()


@dataclass(frozen=True)
class Change:
    """What applying would do to one object."""

    action: Action
    kind: str
    name: str
    details: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, action: Action, obj: Obj, details: list[str] | None = None) -> "Change":
        """A change to this object."""
        return cls(action, obj["kind"], name_of(obj), details or [])


def as_written(obj: Obj) -> Obj:
    """An object without what the server, Helm and kubectl have added to it."""
    metadata: Obj = {"name": name_of(obj)}
    for part in ("labels", "annotations"):
        entries = dig(obj, "metadata", part, default={})
        if kept := {key: value for key, value in entries.items() if key not in _BOOKKEEPING}:
            metadata[part] = kept
    return {key: metadata if key == "metadata" else value for key, value in obj.items() if key != "status"}


def differences(before: Obj, after: Obj) -> list[str]:
    """A line for each field that differs, such as `spec.replicas: 1 → 3`."""
    old, new = (dict(_fields(as_written(obj), "")) for obj in (before, after))
    lines = []
    for path in old | new:
        was, becomes = old.get(path, _UNSET), new.get(path, _UNSET)
        if was == becomes:
            continue
        if after["kind"] == "Secret":
            lines.append(f"{path}: (hidden)")
        elif isinstance(was, str) and isinstance(becomes, str) and "\n" in was + becomes:
            lines.append(f"{path}:")
            lines += [f"  {edit}" for edit in _edited_lines(was, becomes)]
        else:
            lines.append(f"{path}: {_show(was)} → {_show(becomes)}")
    return lines


def _fields(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Yield the path and value of each leaf."""
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _fields(inner, f"{path}.{key}" if path else str(key))
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        # Going by name, one new container or variable does not show as a change to all that follow it.
        names = [str(dig(item, "name", default=index)) for index, item in enumerate(value)]
        unique = len(set(names)) == len(names)
        for index, item in enumerate(value):
            yield from _fields(item, f"{path}[{names[index] if unique else index}]")
    else:
        yield path, value


def _show(value: Any) -> str:
    text = "(unset)" if value is _UNSET else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 200 else f"{text[:200]}…"


def _edited_lines(old: str, new: str) -> list[str]:
    """The removed and added lines of a text, marked with - and +."""
    _old_header, _new_header, *diff = difflib.unified_diff(old.split("\n"), new.split("\n"), n=0, lineterm="")
    return [line for line in diff if not line.startswith("@@")]

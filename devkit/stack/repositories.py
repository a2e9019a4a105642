"""Helm's chart repositories: devkit's and the user's own, in a private copy of Helm's list."""

import json
import re
from pathlib import Path

from devkit.core import documents, pins
from devkit.core.objects import Obj, dig
from devkit.system import clients, programs


def name_in(chart: str) -> str | None:
    """The repository in a chart's name. A path and an OCI address name none."""
    found = re.fullmatch(r"(\w[\w.-]*)/[\w.-]+", chart)
    return found[1] if found else None


def write_list(file: Path) -> set[str]:
    """Write Helm's list of repositories, and return their names. The user's win over ours."""
    (ours,) = documents.read(pins.CLUSTER / "values/repositories.yaml")
    entries = {name: {"name": name, "url": url} for name, url in ours.items()}
    entries |= {entry["name"]: entry for entry in _added_by_user()}
    file.write_text(json.dumps({"repositories": list(entries.values())}))
    return set(entries)


def _added_by_user() -> list[Obj]:
    answer = programs.run([clients.program("helm"), "env", "HELM_REPOSITORY_CONFIG"], timeout=60)
    file = Path(answer.strip())
    found = documents.read(file) if file.is_file() else []
    if not found:
        return []
    return list(dig(found[0], "repositories") or [])

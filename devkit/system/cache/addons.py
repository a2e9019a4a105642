"""Programs that are built only for those who ask: kwok for a rehearsal, and Kyverno."""

import json
from pathlib import Path

from devkit.core import documents, pins
from devkit.core.objects import Obj
from devkit.system.cache import golang, store

_INSTALL = "config/install-latest-testing.yaml"  # Kyverno's chart, as rendered at its tag


def kwok() -> store.Item:
    recipe = golang.recipe("kwok.mod")
    return store.Item("kwok", recipe, "Building kwok", 45, 0.5, _build_kwok, needs=(golang.toolchain(),))


def kyverno() -> store.Item:
    recipe, title = golang.recipe("kyverno.mod") + _INSTALL, "Building Kyverno"
    return store.Item("kyverno", recipe, title, 200, 3.0, _build_kyverno, needs=(golang.toolchain(),))


def kyverno_objects() -> list[Obj]:
    """All that Kyverno's chart would install."""
    return list(json.loads((kyverno().path / "objects.json").read_text()))


def _build_kwok(folder: Path) -> None:
    golang.build([f"{pins.KWOK}/cmd/kwok"], folder / "bin", modfile="kwok.mod")


def _build_kyverno(folder: Path) -> None:
    golang.build([f"{pins.KYVERNO}/cmd/kyverno"], folder / "bin", modfile="kyverno.mod")
    objects = documents.read(golang.source(pins.KYVERNO, modfile="kyverno.mod") / _INSTALL)
    (folder / "objects.json").write_text(json.dumps(objects))

"""Programs that are built only for those who ask: kwok for a rehearsal, and Kyverno."""

import json
from pathlib import Path

from devkit.core import documents, pins
from devkit.core.objects import Obj
from devkit.system.cache import golang, store

_INSTALL = "config/install-latest-testing.yaml"  # Kyverno's chart, as rendered at its tag


def kwok() -> store.Item:
    """The cache item with kwok, which plays the kubelets of fake nodes."""
    return store.Item(
        "kwok",
        recipe=golang.recipe("kwok.mod"),
        title="Building kwok",
        seconds=45,
        gib=0.5,
        make=_build_kwok,
        needs=(golang.toolchain(),),
    )


def kyverno() -> store.Item:
    """The cache item with Kyverno's admission controller and the objects of its chart."""
    return store.Item(
        "kyverno",
        recipe=golang.recipe("kyverno.mod") + _INSTALL,
        title="Building Kyverno",
        seconds=200,
        gib=3.0,
        make=_build_kyverno,
        needs=(golang.toolchain(),),
    )


def kyverno_objects() -> list[Obj]:
    """All that Kyverno's chart would install."""
    return list(json.loads((kyverno().path / "objects.json").read_text()))


def _build_kwok(folder: Path) -> None:
    golang.build([f"{pins.KWOK}/cmd/kwok"], folder / "bin", modfile="kwok.mod")


def _build_kyverno(folder: Path) -> None:
    golang.build([f"{pins.KYVERNO}/cmd/kyverno"], folder / "bin", modfile="kyverno.mod")
    objects = documents.read(golang.source(pins.KYVERNO, modfile="kyverno.mod") / _INSTALL)
    (folder / "objects.json").write_text(json.dumps(objects))

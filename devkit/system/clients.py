"""The pinned kubectl, helm, helmfile and kind."""

from pathlib import Path

from devkit.system.cache import conda, store


def item() -> store.Item:
    return conda.environment("client", "Downloading kubectl, helm and helmfile", seconds=15, gib=0.5)


def program(name: str) -> Path:
    return item().path / "bin" / name

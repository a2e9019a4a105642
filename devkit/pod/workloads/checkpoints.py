"""Checkpoints that an eviction cannot leave half written: a folder named step_N is always whole."""

import os
import shutil
from pathlib import Path

KEPT = 2


def drafts(folder: Path) -> Path:
    """Where the trainer writes."""
    return folder / "drafts"


def complete(folder: Path) -> list[Path]:
    """Oldest first."""
    found = [path for path in folder.glob("step_*") if path.name[5:].isdigit()]
    return sorted(found, key=lambda path: int(path.name[5:]))


def commit(draft: Path, folder: Path, step: int) -> None:
    """Return only when the checkpoint would survive a power cut."""
    for path in [*draft.rglob("*"), draft]:
        _sync(path)
    draft.rename(folder / f"step_{step}")
    _sync(folder)
    for old in complete(folder)[:-KEPT]:
        shutil.rmtree(old.rename(drafts(folder) / f"old-{old.name}"))  # its name goes first


def _sync(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)

"""Checkpoints that an eviction cannot leave half written: a folder named step_N is always whole."""

import os
import shutil
from pathlib import Path

KEPT = 2
_PREFIX = "step_"


def drafts(folder: Path) -> Path:
    """The folder in which the trainer writes a checkpoint before it is committed."""
    return folder / "drafts"


def complete(folder: Path) -> list[Path]:
    """The whole checkpoints in the folder, oldest first."""
    found = [path for path in folder.glob(f"{_PREFIX}*") if path.name.removeprefix(_PREFIX).isdigit()]
    return sorted(found, key=lambda path: int(path.name.removeprefix(_PREFIX)))


def commit(draft: Path, folder: Path, step: int) -> None:
    """Make a draft the checkpoint of `step`, and drop old ones. On return it would survive a power cut."""
    for path in [*draft.rglob("*"), draft]:
        _sync(path)
    draft.rename(folder / f"{_PREFIX}{step}")
    _sync(folder)
    for old in complete(folder)[:-KEPT]:
        # Renamed first, so that a half-deleted checkpoint is never taken for a whole one.
        discarded = old.rename(drafts(folder) / f"old-{old.name}")
        shutil.rmtree(discarded)


def _sync(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)

"""Facts about this machine, read without changing it."""

import shutil
from pathlib import Path

import psutil

from devkit.core import paths


def memory() -> int:
    return int(psutil.virtual_memory().total)


def free_disk(path: Path) -> int:
    return shutil.disk_usage(paths.nearest_existing(path)).free


def sysctl(name: str) -> str | None:
    try:
        return Path("/proc/sys", *name.split(".")).read_text().strip()
    except OSError:
        return None

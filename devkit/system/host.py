"""Facts about this machine, read without changing it."""

import csv
import os
import re
import shutil
from pathlib import Path

import psutil

from devkit.core import paths
from devkit.system import programs
from devkit.system.gpus import Card

ROOT = Path("/")

_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"  # on the PCI bus
_DRIVER_FOLDERS = ("/usr/local/nvidia/lib64", "/usr/lib/wsl/lib")


def memory() -> int:
    return int(psutil.virtual_memory().total)


def free_disk(path: Path) -> int:
    return shutil.disk_usage(paths.nearest_existing(path)).free


def exists(path: str) -> bool:
    return (ROOT / path.lstrip("/")).exists()


def read(path: str) -> str | None:
    try:
        return (ROOT / path.lstrip("/")).read_text(errors="replace").strip()
    except OSError:
        return None


def sysctl(name: str) -> str | None:
    return read(f"/proc/sys/{name.replace('.', '/')}")


def is_wsl() -> bool:
    return "microsoft" in (sysctl("kernel.osrelease") or "").lower()


def version(text: str) -> tuple[int, ...]:
    """The first dotted number in a program's answer, fit to compare."""
    found = re.search(r"\d+(\.\d+)+", text)
    return tuple(map(int, found[0].split("."))) if found else ()


def cards() -> list[Card]:
    """The NVIDIA cards that the driver offers. Raises ProgramFailed if it does not answer."""
    query = "--query-gpu=index,uuid,name,driver_version,compute_cap,mig.mode.current"
    lines = programs.run(["nvidia-smi", query, "--format=csv,noheader"], timeout=60).splitlines()
    rows = [row for row in csv.reader(lines, skipinitialspace=True) if len(row) == 6 and row[0].isdigit()]
    return [Card(int(row[0]), row[1], row[2], row[3], row[4], row[5] == "Enabled") for row in rows]


def has_card() -> bool:
    """Whether there is an NVIDIA card, even one without a working driver."""
    for device in (f"/sys/bus/pci/devices/{path.name}" for path in ROOT.glob("sys/bus/pci/devices/*")):
        if read(f"{device}/vendor") == _NVIDIA and (read(f"{device}/class") or "").startswith(_DISPLAY_CLASS):
            return True
    try:
        return bool(cards())  # WSL2 and some sandboxes show no bus
    except programs.ProgramFailed:
        return False


def driver_folder() -> Path | None:
    """Where the driver's libraries lie, if that is outside the system's own folders."""
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), *_DRIVER_FOLDERS]
    return next((Path(name) for name in folders if name and Path(name, "libnvidia-ml.so.1").exists()), None)

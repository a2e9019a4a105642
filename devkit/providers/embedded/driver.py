"""The parts of the host's NVIDIA driver that a container needs and no image may bring."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from devkit.clusters.local import LocalCluster
from devkit.providers.embedded.node import layout
from devkit.providers.embedded.preflight import SYSTEM_PATH
from devkit.system import host, programs

_NVML = "libnvidia-ml.so.1"
_WSL_FOLDER = Path("/usr/lib/wsl")
_COMMON_DEVICES = ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")


@dataclass(frozen=True)
class CardDevices:
    """A card, and the device files that a container needs to use it."""

    uuid: str
    memory_mib: int
    files: list[str]


def files() -> dict[str, Path]:
    """The driver's libraries and nvidia-smi on the host, by their paths in a container."""
    folder = host.driver_folder() or _system_folder()
    if not folder:
        return {}
    # A driver in a folder of its own has the program beside it, and the one on PATH may be a script.
    beside = folder.parent / "bin/nvidia-smi"
    program = beside if beside.exists() else programs.find("nvidia-smi")
    found = {"/usr/bin/nvidia-smi": Path(program)} if program else {}
    if folder.is_relative_to(_WSL_FOLDER):  # these load the real driver from a neighbouring folder
        return found | {layout.DRIVER: folder, str(_WSL_FOLDER): _WSL_FOLDER}
    # Each of the driver's libraries ends in the driver's version. The links to them carry their sonames.
    version = (folder / _NVML).resolve().name.partition(".so.")[2]
    for library in sorted([*folder.glob("libcuda*.so*"), *folder.glob("libnv*.so*")]):
        if library.resolve().name.endswith(f".so.{version}"):
            found[f"{layout.DRIVER}/{library.name}"] = library
    return found


def shared_cards(cluster: LocalCluster) -> list[CardDevices]:
    """The cards that pods may ask for a fraction of, which takes the webhook of KAI's chart."""
    if cluster.simulated_gpus or cluster.stack != "charts":
        return []
    report = ElementTree.fromstring(programs.run(["nvidia-smi", "--query", "--xml-format"], timeout=60))
    found = []
    for card in report.findall("gpu"):
        memory = card.findtext("fb_memory_usage/total", "").removesuffix(" MiB")
        own = "/dev/dxg" if host.is_wsl() else f"/dev/nvidia{card.findtext('minor_number')}"
        memory_mib = int(memory) if memory.isdigit() else 0  # a card that shares the host's memory has none
        found.append(CardDevices(card.findtext("uuid", ""), memory_mib, [own, *_COMMON_DEVICES]))
    return found


def _system_folder() -> Path | None:
    ldconfig = shutil.which("ldconfig", path=SYSTEM_PATH)
    listing = programs.run([ldconfig, "--print-cache"], timeout=60) if ldconfig else ""
    entry = re.search(rf"^\s*{re.escape(_NVML)} \(.*x86-64.*\) => (.+)$", listing, re.MULTILINE)
    return Path(entry[1]).parent if entry else None

"""Programs from conda-forge, installed by py-rattler, so the host needs no conda."""

import asyncio
import json
import platform
import sys
from pathlib import Path
from typing import Any

from devkit.core import pins
from devkit.system.cache import store

CHANNEL = "conda-forge"
# Packages are patched for this prefix, where the embedded node mounts them. The cache's own path may be too
# long for conda's patching, or have spaces; the programs that run on the host do not mind either way.
PREFIX = "/opt/devkit"


def subdir() -> str:
    """This host's platform, in conda's words."""
    machine = platform.machine().lower()
    return f"{'osx' if sys.platform == 'darwin' else 'linux'}-{'64' if machine == 'x86_64' else machine}"


def specs(name: str) -> list[str]:
    return [f"{package} =={version}" for package, version in pins.table()["conda"][name].items()]


def lock_file(name: str) -> Path:
    return pins.CLUSTER / "locks" / f"{name}.{subdir()}.jsonl"


def recipe(name: str) -> str:
    """The exact packages where this platform has a lock file, and otherwise the pins to solve."""
    return lock_file(name).read_text() if lock_file(name).exists() else " ".join([subdir(), *specs(name)])


def environment(name: str, title: str, *, seconds: float, gib: float) -> store.Item:
    return store.Item(name, recipe(name), title, seconds, gib, lambda folder: install(name, folder))


def install(name: str, folder: Path, *, mounted_as: str | None = None) -> None:
    import rattler  # a large library that only a first run needs
    from rattler.exceptions import GatewayError, InstallerError

    async def link() -> None:
        lock = lock_file(name)
        records = map(_record, lock.read_text().splitlines()) if lock.exists() else await solve(name)
        await rattler.install(
            list(records),
            folder,
            cache_dir=store.downloads("conda"),
            alternative_target_prefix=f"{PREFIX}/{mounted_as or name}",
            show_progress=False,
        )

    try:
        asyncio.run(link())
    except (InstallerError, GatewayError) as error:
        raise store.offline(f"the {name} packages from {CHANNEL}", error) from error


async def solve(name: str) -> list[Any]:
    import rattler

    gateway = rattler.Gateway(cache_dir=store.downloads("conda-index"))
    hardware = [found for found in rattler.VirtualPackage.detect() if "cuda" not in str(found).lower()]
    return await rattler.solve([CHANNEL], specs(name), gateway=gateway, virtual_packages=hardware)


def _record(line: str) -> Any:
    import rattler

    entry = json.loads(line)
    where, filename = entry["file"].split("/")
    name, version, build = filename.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
    package = rattler.PackageRecord(
        name,
        version,
        rattler.BuildString(build),
        0,
        where,
        noarch=entry.get("noarch"),
        sha256=bytes.fromhex(entry["sha256"]),
    )
    base = rattler.Channel(CHANNEL).base_url.rstrip("/")
    return rattler.RepoDataRecord(package, filename, f"{base}/{entry['file']}", base)

"""NVIDIA's Go programs. They reach the driver through cgo, so building them takes a C compiler."""

import os
from pathlib import Path

from devkit.core import pins
from devkit.system import programs
from devkit.system.cache import conda, golang, store

_MODFILE = "device-plugin.mod"
# The driver's symbols stay unresolved until the program has loaded the library.
_LAZY_BINDING = "-extldflags=-Wl,-z,lazy"


def device_plugin() -> store.Item:
    """The cache item with NVIDIA's device plugin."""

    def make(folder: Path) -> None:
        package = f"{pins.DEVICE_PLUGIN}/cmd/nvidia-device-plugin"
        golang.build([package], folder / "bin", modfile=_MODFILE, ldflags=_LAZY_BINDING, env=_cgo())

    return store.Item(
        "device-plugin",
        recipe=golang.recipe(_MODFILE),
        title="Building NVIDIA's device plugin",
        seconds=90,
        gib=1.0,
        make=make,
        needs=_compilers(),
    )


def device_plugin_version() -> str:
    """The pinned version of the device plugin."""
    return pins.go_version(pins.DEVICE_PLUGIN, _MODFILE)


def nvkind() -> store.Item:
    """The cache item with nvkind. It has no releases, so the pin is a commit.

    Go's checksum database verifies its source.
    """
    package = f"{pins.NVKIND}/cmd/nvkind@{pins.table()['kind']['nvkind']}"

    def make(folder: Path) -> None:
        options = [*golang.FLAGS, f"-ldflags=-s -w {_LAZY_BINDING}"]
        golang.fetch("nvkind", ["install", "-n", *options, package], env=_cgo())  # -n compiles nothing
        golang.go("install", *options, package, env={**_cgo(), "GOBIN": folder / "bin"})

    return store.Item(
        "nvkind",
        recipe=golang.recipe() + package,
        title="Building nvkind",
        seconds=150,
        gib=1.5,
        make=make,
        needs=_compilers(),
    )


def c_compiler() -> store.Item:
    """The cache item with a C compiler, for a host that has none."""
    return conda.environment("cc", "Downloading a C compiler", seconds=30, gib=1.0)


def _host_compiler() -> str | None:
    """The host's C compiler, if it has the C library's headers too. Ubuntu may install gcc without them."""
    if not Path("/usr/include/stdlib.h").exists():
        return None
    return next((name for name in ("gcc", "clang") if programs.find(name)), None)


def _compilers() -> tuple[store.Item, ...]:
    return (golang.toolchain(),) if _host_compiler() else (golang.toolchain(), c_compiler())


def _cgo() -> dict[str, str | Path]:
    if compiler := _host_compiler():
        return {"CGO_ENABLED": "1", "CC": compiler}
    path = os.pathsep.join([str(c_compiler().path / "bin"), programs.search_path()])
    return {"CGO_ENABLED": "1", "CC": f"{os.uname().machine}-conda-linux-gnu-gcc", "PATH": path}

"""NVIDIA's Go programs. They reach the driver through cgo, so building them takes a C compiler."""

import os
import shutil
from pathlib import Path

from devkit.core import pins
from devkit.system import programs
from devkit.system.cache import conda, golang, store

_MODFILE = "device-plugin.mod"
# The driver's symbols stay unresolved until the program has loaded the library.
_LAZY_BINDING = "-extldflags=-Wl,-z,lazy"


def device_plugin() -> store.Item:
    def make(folder: Path) -> None:
        package = f"{pins.DEVICE_PLUGIN}/cmd/nvidia-device-plugin"
        golang.build([package], folder / "bin", modfile=_MODFILE, ldflags=_LAZY_BINDING, env=_cgo())

    title = "Building NVIDIA's device plugin"
    return store.Item("device-plugin", golang.recipe(_MODFILE), title, 90, 1.0, make, _compilers())


def device_plugin_version() -> str:
    return pins.go_version(pins.DEVICE_PLUGIN, _MODFILE)


def nvkind() -> store.Item:
    """It has no releases, so the pin is a commit. Go's checksum database vouches for its source."""
    package = f"{pins.NVKIND}/cmd/nvkind@{pins.table()['kind']['nvkind']}"

    def make(folder: Path) -> None:
        options = [*golang.FLAGS, f"-ldflags=-s -w {_LAZY_BINDING}"]
        try:
            golang.go("install", "-n", *options, package, env=_cgo())  # fetches, and compiles nothing
        except programs.ProgramFailed as error:
            raise store.offline("nvkind", error.output or error) from error
        golang.go("install", *options, package, env={**_cgo(), "GOBIN": folder / "bin"})

    return store.Item("nvkind", golang.recipe() + package, "Building nvkind", 150, 1.5, make, _compilers())


def c_compiler() -> store.Item:
    return conda.environment("cc", "Downloading a C compiler", seconds=30, gib=1.0)


def _host_compiler() -> str | None:
    """One that comes with the C library's headers: Ubuntu installs gcc without them for kernel modules."""
    found = next(filter(shutil.which, ("gcc", "clang")), None)
    return found if Path("/usr/include/stdlib.h").exists() else None


def _compilers() -> tuple[store.Item, ...]:
    return (golang.toolchain(),) if _host_compiler() else (golang.toolchain(), c_compiler())


def _cgo() -> dict[str, str | Path]:
    if compiler := _host_compiler():
        return {"CGO_ENABLED": "1", "CC": compiler}
    path = os.pathsep.join([str(c_compiler().path / "bin"), *os.get_exec_path()])
    return {"CGO_ENABLED": "1", "CC": f"{os.uname().machine}-conda-linux-gnu-gcc", "PATH": path}

"""The Python environment that embedded pods run in: Ray, torch and TRL."""

import re
import tempfile
from functools import partial
from pathlib import Path

from devkit.core import pins
from devkit.system import programs
from devkit.system.cache import conda, store

REQUIREMENTS = pins.CLUSTER / "locks/workload.txt"
CUDA_REQUIREMENTS = pins.CLUSTER / "locks/workload-cuda.txt"
PYTHON = f"{conda.PREFIX}/workload/bin/python"  # as the node and its pods see it

# Pods mount the folder read-only, and without bytecode Ray takes three times as long to start. The bytecode
# is not tied to file times, which a copied cache loses. A few packages ship files that do not compile.
_COMPILE = """
import compileall, py_compile, re
mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
compileall.compile_dir("lib", quiet=2, force=True, rx=re.compile("/tests?/"), invalidation_mode=mode)
"""


def item(*, cuda: bool = False) -> store.Item:
    """The cache item with the environment, for CPUs or for CUDA."""
    if cuda:
        name, locks = "workload-cuda", [REQUIREMENTS, CUDA_REQUIREMENTS]
    else:
        name, locks = "workload", [REQUIREMENTS]
    return store.Item(
        name,
        recipe=conda.recipe(name) + "".join(lock.read_text() for lock in locks),
        title="Installing Ray, torch with CUDA and TRL" if cuda else "Installing Ray, torch and TRL",
        seconds=300 if cuda else 180,
        gib=7.0 if cuda else 3.5,
        make=partial(_install, name, locks),
    )


def _install(name: str, locks: list[Path], folder: Path) -> None:
    conda.install(name, folder, mounted_as="workload")
    python = folder / "bin/python"
    with tempfile.TemporaryDirectory(dir=store.downloads("")) as scratch:
        env: dict[str, str | Path] = {"UV_CACHE_DIR": store.downloads("uv"), "TMPDIR": scratch}
        options: programs.Argv = [
            "--python",
            python,
            "--no-deps",
            "--require-hashes",
            "--no-build",
            *(f"--requirements={lock.name}" for lock in locks),
        ]
        try:
            programs.run(
                [folder / "bin/uv", "pip", "install", *options],
                env=env,
                cwd=REQUIREMENTS.parent,
                timeout=3600,
            )
        except programs.ProgramFailed as error:
            raise store.offline("the workload's Python packages", error.output or error) from error
    for script in (folder / "bin").iterdir():
        _point_at_pod_python(script)
    programs.run([python, "-I", "-c", _COMPILE], cwd=folder, timeout=3600)


def _point_at_pod_python(script: Path) -> None:
    """Make a script start the Python that pods see.

    uv writes the cache's path into its first line, or into three lines if the path is long or has spaces.
    """
    if script.is_symlink() or not script.is_file() or script.stat().st_size > 2**16:
        return
    header = rb"\A#!(?:/bin/sh\n'''exec' .*\n' '''|.*/python[\d.]*)\n"
    text, found = re.subn(header, f"#!{PYTHON}\n".encode(), script.read_bytes())
    if found:
        script.unlink()  # it may be a hard link into the downloads
        script.write_bytes(text)
        script.chmod(0o755)

"""Reads the files and folders that a job names, and refuses what this cluster cannot give it."""

import json
from pathlib import Path

from devkit import lint
from devkit.backends.kubernetes import patches
from devkit.backends.kubernetes.raypods import Inputs
from devkit.clusters.profile import WORKLOAD_IMAGE, Profile
from devkit.core import documents, mounts, pins
from devkit.core.errors import UsageError
from devkit.core.manifests import read_manifests
from devkit.core.names import suggest
from devkit.core.objects import Obj, dig
from devkit.jobs import packing
from devkit.jobs.run import SAVED
from devkit.jobs.spec import JobSpec
from devkit.system import programs

# The names under which a run's folder keeps them, so that it can be run again.

_VENV = "/opt/devkit/venv"  # beside its own path, since Ray cannot run a Python whose path has a space
_OLDEST_RAY = (2, 52)  # the first with token authentication
_ABOUT_VENV = """
import importlib.metadata as m, json, sys
found = {str(d.metadata["Name"]).lower().replace("_", "-"): d.version for d in m.distributions()}
print(json.dumps({"base": sys.base_prefix, "ray": found.get("ray"), "dashboard": "aiohttp-cors" in found}))
"""


def read(spec: JobSpec, profile: Profile) -> Inputs:
    files = {"agent.pyz": packing.agent()}
    lent = mounts.parse(spec.mount)
    ray_version = pins.table()["nemo_rl"]["ray"] if spec.image == pins.table()["nemo_rl"]["image"] else None
    if spec.venv and (spec.image or profile.image) not in (None, WORKLOAD_IMAGE) and profile.host_root:
        raise UsageError(
            f"--venv runs on the host's own programs, which the image {spec.image or profile.image} lacks",
            fix=f"pass --image {WORKLOAD_IMAGE}, or add your packages to the image with --requirements",
        )
    if spec.venv:
        venv = Path(spec.venv).expanduser().absolute()
        ray_version, needed = _venv(venv)
        lent |= {_VENV: str(venv)} | {folder: folder for folder in needed}
    if lent and not profile.host_root:
        raise UsageError(
            f"{'--venv' if spec.venv else '--mount'} needs the embedded provider",
            fix="use `devkit up --mount DIR` on a local cluster, and --image, --requirements or --pvc on any",
        )
    workdir = None
    if spec.code:
        code = Path(spec.code).expanduser().resolve()
        if not (workdir := _in_a_mount(code, profile.mounts | lent)):
            files[SAVED["code"]] = _code(code)
    if spec.requirements:
        files[SAVED["requirements"]] = documents.read_text(Path(spec.requirements)).encode()
    return Inputs(
        files=files,
        patches=_patches(Path(spec.patch)) if spec.patch else [],
        folders={path: f"{profile.host_root}{Path(folder).resolve()}" for path, folder in lent.items()},
        workdir=workdir,
        python_bin=spec.venv and f"{_VENV}/bin",
        ray_version=ray_version,
    )


def own_rayjob(file: Path) -> Obj:
    found = read_manifests([file])
    if [manifest.obj["kind"] for manifest in found] != ["RayJob"]:
        kinds = ", ".join(manifest.obj["kind"] for manifest in found)
        raise UsageError(
            f"{file} must hold one RayJob, and holds: {kinds}", fix="apply the rest with kubectl first"
        )
    for finding in lint.shape_errors(found[0]):
        raise UsageError(f"{finding.file}:{finding.line}: {finding.message}", fix=finding.fix)
    spec = found[0].obj["spec"]
    if not dig(spec, "entrypoint") or not dig(spec, "rayClusterSpec") or dig(spec, "clusterSelector"):
        raise UsageError(
            f"{file} needs an entrypoint and a cluster of its own for devkit to follow it",
            fix="give it spec.entrypoint and spec.rayClusterSpec, or create it with kubectl",
        )
    return found[0].obj


def _in_a_mount(folder: Path, lent: dict[str, str]) -> str | None:
    for path, host_folder in lent.items():
        if folder.is_dir() and folder.is_relative_to(host_folder):
            return str(path / folder.relative_to(host_folder))
    return None


def _code(path: Path) -> bytes:
    if path.name == SAVED["code"] and path.is_file():
        return path.read_bytes()
    if not path.is_dir():
        raise UsageError(f"--code {path} is not a folder", fix="name the folder that holds your script")
    return packing.code(path)


def _patches(file: Path) -> list[Obj]:
    found = documents.read(file)
    for patch in found:
        for part, known in [
            (patch, patches.ROLES),
            *((dig(patch, role, default={}), ()) for role in patches.ROLES),
        ]:
            if not isinstance(part, dict):
                raise UsageError(f"{file} is not a pod template", fix="start with `spec:` or `metadata:`")
            for key in set(part) - {"metadata", "spec", *known}:
                raise UsageError(
                    f"{file}:{documents.line_of(part, key)}: a patch has no key {key!r}",
                    fix=suggest(key, ["metadata", "spec", *known]),
                )
    return found


def _venv(folder: Path) -> tuple[str, list[str]]:
    """Its version of Ray, and the folders that it needs to run."""
    python = folder / "bin/python"
    if not python.exists():
        raise UsageError(f"{folder} is not a Python environment", fix="name a folder that has bin/python")
    about = json.loads(programs.run([python, "-I", "-c", _ABOUT_VENV], timeout=60))
    version = tuple(int(part) for part in (about["ray"] or "0.0").split(".")[:2])
    if version < _OLDEST_RAY or not about["dashboard"]:
        has = (
            f"Ray {about['ray']}{'' if about['dashboard'] else ' without its dashboard'}"
            if about["ray"]
            else "no Ray"
        )
        raise UsageError(
            f"{folder} has {has}",
            fix=f"install it there: pip install 'ray[default]>={'.'.join(map(str, _OLDEST_RAY))}'",
        )
    homes = {folder, Path(about["base"]), python.resolve().parents[1]}
    if python.is_symlink():
        homes.add((python.parent / python.readlink()).parents[1])
    return (about["ray"], sorted(str(home) for home in homes if not home.is_relative_to("/usr")))

"""From flags, variables, devkit.yaml and saved runs to one JobSpec."""

import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from devkit.core import documents, settings
from devkit.core.errors import UsageError
from devkit.core.names import suggest
from devkit.jobs.run import SAVED, Run
from devkit.jobs.spec import JobSpec

_SHARED = ("queue", "namespace")  # these are also plain settings, with a DEVKIT_* variable each
_MERGED = {"env", "secret", "mount"}  # a later source adds to these, and replaces the others
_OWN_TO_A_FILE = {
    "name",
    "namespace",
    "queue",
    "priority",
    "file",
    "expect",
    "scrape",
    "timeout",
    "patch",
    "pvc",
    *_MERGED,
}


def describe(flags: dict[str, Any], *, job: str | None = None, saved_run: str | None = None) -> JobSpec:
    """Each source overrules the one before: devkit.yaml's defaults, its named job, variables, flags."""
    if job and saved_run:
        raise UsageError("--job and --from each name a job", fix="pass only one of them")
    given = {key: value for key, value in flags.items() if value is not None and value != []}
    typed = _validate(given, {key: _flag(key) for key in given})
    if saved_run:
        saved = _saved(Run.find(saved_run))
        if (saved | typed).get("file"):
            _refuse_what_a_file_decides(typed)
        return _merge([saved, typed])
    settings.load()
    top, places = settings.read_file()
    layers = [_validate({key: top[key] for key in _SHARED if key in top}, places), _section(top, "defaults")]
    if job and job not in (top.get("jobs") or {}):
        raise UsageError(f"{settings.FILE} has no job {job!r}", fix=suggest(job, top.get("jobs") or {}))
    named = _section(top["jobs"], job) if job else {}
    variables = {key: os.environ[name] for key in _SHARED if os.environ.get(name := f"DEVKIT_{key.upper()}")}
    layers += [named, _validate(variables, {key: f"DEVKIT_{key.upper()}" for key in variables})]
    if (named | typed).get("file"):
        _refuse_what_a_file_decides(named | typed)
        layers = [{key: layer[key] for key in layer.keys() & _OWN_TO_A_FILE} for layer in layers]
    return _with_code(_merge([*layers, typed]))


def _refuse_what_a_file_decides(values: dict[str, Any]) -> None:
    for key in sorted(values.keys() - _OWN_TO_A_FILE):
        raise UsageError(
            f"{_flag(key)} cannot change a RayJob of your own", fix="edit the file, or use --patch"
        )


def _merge(layers: list[dict[str, Any]]) -> JobSpec:
    values: dict[str, Any] = {}
    for layer in layers:
        if "gpus" in layer:  # a new total replaces the old shape, except for the size of a worker
            values.pop("workers", None)
            if not layer["gpus"] or layer["gpus"] % (values.get("gpus_per_worker") or 1):
                values.pop("gpus_per_worker", None)
        for key, value in layer.items():
            if key == "env":
                value = values.get(key, {}) | value
            elif key in _MERGED:
                value = list(dict.fromkeys([*values.get(key, []), *value]))
            values[key] = value
    return JobSpec(**values)


def _validate(values: dict[str, Any], origins: dict[str, str]) -> dict[str, Any]:
    try:
        return JobSpec(**values).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise settings.explain(error, origins, JobSpec) from error


def _section(parent: dict[str, Any], key: str) -> dict[str, Any]:
    section = parent.get(key)
    return _validate(*settings.located(section)) if isinstance(section, documents.Mapping) else {}


def _saved(run: Run) -> dict[str, Any]:
    """The run's job, with the copies of its files in place of the originals."""
    copies = {key: run.folder / "inputs" / name for key, name in SAVED.items()}
    values = {key: value for key, value in run.record.spec.items() if key != "name"}
    return values | {key: str(copy) for key, copy in copies.items() if copy.exists()}


def _with_code(spec: JobSpec) -> JobSpec:
    """`submit -- python train.py` means the train.py that is here."""
    commands = [*([] if spec.preset else spec.command), *(spec.gym or "").split()]
    words = [word for word in commands if not word.startswith("/")]
    if not spec.code and any(os.path.isfile(word) for word in words):  # noqa: PTH113 - a word may be too long
        return spec.model_copy(update={"code": str(Path.cwd())})
    return spec


def _flag(key: str) -> str:
    return "the command" if key == "command" else f"--{key.replace('_', '-')}"

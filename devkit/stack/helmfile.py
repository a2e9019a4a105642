"""Runs the real helmfile on helmfile.yaml, against one named context."""

import json
import os
import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devkit.core import paths
from devkit.core.errors import DevkitError
from devkit.system import clients, programs
from devkit.system.api import Api

_HOMES = ("HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "HELMFILE_CACHE_HOME", "KUBECACHEDIR")
# In the user's shell, each of these would send Helm elsewhere than the context does.
_DETOURS = ("HELM_DRIVER", "HELM_KUBEAPISERVER", "HELM_KUBEASUSER", "HELM_KUBETOKEN", "HELMFILE_NAMESPACE")


@dataclass(frozen=True)
class Release:
    name: str
    namespace: str
    chart: str
    version: str  # empty for our own charts
    key: str  # in the state values
    enabled: bool


class Helmfile:
    """One environment with its state values. Get one from `opened`."""

    def __init__(self, api: Api, scratch: Path, options: list[str]) -> None:
        self._api, self._scratch, self._options = api, scratch, options
        self._knows_repositories = False

    def override(self, values: dict[str, Any]) -> None:
        """Lay these state values over all before them."""
        file = self._scratch / f"values-{len(self._options)}.yaml"
        file.write_text(json.dumps(values, ensure_ascii=False), encoding="utf-8")
        self._options.append(f"--state-values-file={file}")

    def releases(self) -> list[Release]:
        """All that helmfile.yaml defines, upstream's before ours."""
        found = []
        for entry in json.loads(self._run("list", "--skip-charts", "--output=json")):
            labels = dict(label.split(":", 1) for label in entry["labels"].split(","))
            given = {key: entry[key] for key in ("name", "namespace", "chart", "version", "enabled")}
            found.append(Release(**given, key=labels["key"]))
        return sorted(found, key=lambda release: not release.version)

    def render(self, release: Release, *, installed: bool) -> str:
        """The release's objects and hooks, as an install or an upgrade would make them."""
        if installed:  # charts look up what they made before, such as passwords
            how = "--args=--dry-run=server --is-upgrade --take-ownership"
        else:  # the server would refuse kinds whose CRDs are yet to come
            how = f"--kube-version={self._api.json('GET', '/version')['gitVersion']}"
        return self._run("template", "--skip-tests", how, *self._select([release]))

    def sync(self, releases: Sequence[Release], *, adopt: bool = False) -> None:
        """Install or upgrade these releases. `adopt` lets them take over objects that exist."""
        if releases:
            self._run("sync", *(["--take-ownership"] if adopt else []), *self._select(releases))

    def _select(self, releases: Sequence[Release]) -> list[str]:
        """The repositories are read once, and only for a chart in one: all else works offline."""
        if not self._knows_repositories and any(re.fullmatch(r"[\w-]+/[\w-]+", r.chart) for r in releases):
            self._run("repos")
            self._knows_repositories = True
        return ["--skip-deps", *(f"--selector=name={release.name}" for release in releases)]

    def _run(self, *args: str) -> str:
        kubeconfigs = [Path(part).expanduser() for part in self._api.kubeconfig.split(os.pathsep) if part]
        helmfile = clients.program("helmfile")
        env: dict[str, str | Path] = {
            "KUBECONFIG": os.pathsep.join(str(path.absolute()) for path in kubeconfigs),
            "PATH": f"{helmfile.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            **dict.fromkeys(_HOMES, self._scratch),
            **dict.fromkeys(_DETOURS, ""),
        }
        try:
            return programs.run([helmfile, *self._options, *args], env=env, cwd=paths.SHIPPED, timeout=3600)
        except programs.ProgramFailed as error:
            raise DevkitError(
                f"helmfile {args[0]} failed: {_cause(error.output) or error.problem}",
                fix="remove the cause and run the command again; what is installed stays",
            ) from error


def _cause(output: str) -> str:
    """The words of Helm, of a hook or of a guard, out of helmfile's long report."""
    causes = re.findall(r"(?:^ *[Ee]rror: |error calling fail: )(.+)", output, re.MULTILINE)
    return "; ".join(dict.fromkeys(causes))


@contextmanager
def opened(api: Api, environment: str, *layers: dict[str, Any]) -> Iterator[Helmfile]:
    """Each of the `layers` of state values overrides the environment's own, and those before it."""
    with tempfile.TemporaryDirectory(prefix="devkit-helmfile-") as folder:
        options = ["--file=helmfile.yaml", f"--environment={environment}", f"--kube-context={api.context}"]
        helmfile = Helmfile(api, Path(folder), options)
        for values in layers:
            helmfile.override(values)
        yield helmfile


def sync(api: Api, environment: str, values: dict[str, Any], only: Collection[str] | None = None) -> None:
    """Install or upgrade the releases that `environment` switches on, or `only` those named among them."""
    with opened(api, environment, values) as helmfile:
        helmfile.sync([r for r in helmfile.releases() if r.enabled and (only is None or r.name in only)])

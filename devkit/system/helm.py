"""Reading a Helm release, through pyhelm3 and the pinned helm."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

import pyhelm3

from devkit.core import threads
from devkit.core.objects import Obj
from devkit.core.progress import Progress
from devkit.system import clients, programs
from devkit.system.api import Api
from devkit.system.cache import store

_TIMEOUT = 300  # seconds

# The chart's version on one line, then the objects, then each hook that is not only a test. pyhelm3 has a
# call for each of the three, but every call starts helm, and its YAML parser is slow on large charts.
_VERSION_AND_MANIFEST = """{{ .Release.Chart.Metadata.Version }}
{{ .Release.Manifest }}
{{- range .Release.Hooks }}{{ if ne (print .Events) "[test]" }}
---
{{ .Manifest }}{{ end }}{{ end }}"""


@dataclass(frozen=True)
class RevisionContent:
    """What one revision of a release installed."""

    chart_version: str
    values: Obj = field(repr=False)  # those given to Helm, without the chart's defaults
    manifest: str = field(repr=False)  # its objects and hooks


class _PinnedHelm(pyhelm3.Command):  # type: ignore[misc]  # pyhelm3 has no types
    """pyhelm3's commands, run like devkit's other programs.

    pyhelm3's own `run` goes through a shell, with the variables of the process and no deadline.
    """

    def __init__(self, api: Api) -> None:
        super().__init__()
        self._api = api

    async def run(self, command: list[Any], input: bytes | None = None) -> bytes:
        argv = [str(clients.program("helm")), *map(str, command), f"--kube-context={self._api.context}"]
        variables = clients.helm_variables(self._api.kubeconfig)
        return programs.run(argv, env=variables, stdin=(input or b"").decode(), timeout=_TIMEOUT).encode()

    async def get_version_and_manifest(self, name: str, *, namespace: str, revision: int) -> tuple[str, str]:
        options = [
            f"--namespace={namespace}",
            f"--revision={revision}",
            f"--template={_VERSION_AND_MANIFEST}",
        ]
        output = await self.run(["get", "all", name, *options])
        version, _, manifest = output.decode().partition("\n")
        return version, manifest


def read_revision(api: Api, name: str, namespace: str, revision: int) -> RevisionContent:
    """Ask Helm what a revision holds."""
    store.ensure([clients.item()], Progress())
    helm = _PinnedHelm(api)
    calls: list[Any] = [
        helm.get_values(name, namespace=namespace, revision=revision),
        helm.get_version_and_manifest(name, namespace=namespace, revision=revision),
    ]
    # Each call gets a thread and an event loop, so they run side by side, even if the caller is in a loop.
    answers: list[Any] = threads.map_all(asyncio.run, calls, at_once=len(calls))
    values, (version, manifest) = answers
    return RevisionContent(chart_version=version, values=values, manifest=manifest)

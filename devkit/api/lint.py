"""Checking manifests: `lint`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from devkit import lint
from devkit.api.base import PathLike, SessionBase, scoped
from devkit.core.manifests import read_manifests
from devkit.lint import Finding


@dataclass(frozen=True)
class LintResult:
    """What `lint` found, and what it had no means to check."""

    findings: list[Finding]
    checked: int  # objects of the kinds that lint knows
    skipped: int  # objects of other kinds
    nodes_unchecked: bool  # a cluster was named, but the login sees no node that takes jobs
    queues_unchecked: bool  # there was neither a cluster nor a Queue to check the objects against

    @property
    def errors(self) -> list[Finding]:
        """The findings that make the command exit with 1."""
        return [finding for finding in self.findings if finding.severity == "error"]


class LintCommands(SessionBase):
    """The method of Session that checks manifests."""

    @scoped
    def lint(self, files: Sequence[PathLike] | PathLike, *, kuberay_plugin: bool = False) -> LintResult:
        """Check manifests against each other, and against the cluster if the session names one."""
        paths = [files] if isinstance(files, str | os.PathLike) else files
        manifests = read_manifests([Path(path) for path in paths])
        live = None
        if self.cluster is not None or self.context is not None:
            from devkit.lint.live import for_lint  # slow to import, and offline lint must be quick

            live = for_lint(self._connect())
        kinds = [manifest.obj["kind"] for manifest in manifests if lint.is_checked(manifest)]
        return LintResult(
            findings=lint.lint(manifests, live, kuberay_plugin=kuberay_plugin),
            checked=len(kinds),
            skipped=len(manifests) - len(kinds),
            nodes_unchecked=live is not None and not live.nodes,
            queues_unchecked=live is None and bool(kinds) and "Queue" not in kinds,
        )

"""The host, judged for each provider. Nothing is changed or downloaded."""

import importlib.metadata
import re
from dataclasses import dataclass, replace

from devkit.clusters.local import LocalCluster
from devkit.core import paths, pins
from devkit.core.errors import UsageError
from devkit.core.settings import Settings
from devkit.core.units import GIB
from devkit.lifecycle import choice
from devkit.providers import hardware
from devkit.providers.findings import Finding
from devkit.providers.registry import NAMES, provider
from devkit.system import clients, host, programs
from devkit.system.cache import store

_HELM_DIFF = (3, 15, 3)  # what the pinned helmfile asks for under Helm 4


@dataclass(frozen=True)
class HostReport:
    findings: dict[Finding, list[str]]  # each with the providers that it concerns
    ready: dict[str, bool]  # by provider
    provider: str | None  # the one that `up` would take
    reason: str

    @property
    def passed(self) -> bool:
        return all(finding.status != "error" for finding in self.findings)


def examine(settings: Settings) -> HostReport:
    """A finding is an error if it stops `up`. One that only rules out another provider is a warning."""
    asked = settings.provider
    wanted = [choice.as_asked(asked, settings)] if asked else choice.candidates(settings)
    names = [asked] if asked else NAMES
    verdicts = {name: choice.judge(choice.as_asked(name, settings)) for name in names}
    tried = [verdicts[cluster.provider] for cluster in wanted]
    chosen = next((verdict for verdict in tried if not verdict.obstacle), None)
    findings: dict[Finding, list[str]] = {}
    stoppers = [] if chosen else [finding for verdict in tried for finding in verdict.findings]
    for name, verdict in verdicts.items():
        for finding in verdict.findings:
            harmless = finding.status == "error" and finding not in stoppers
            findings.setdefault(replace(finding, status="warning") if harmless else finding, []).append(name)
    findings |= {finding: [] for finding in [*_cache((chosen or tried[0]).cluster), _client(), *_own_helm()]}
    ready = {name: not verdict.obstacle for name, verdict in verdicts.items()}
    try:
        choice.candidates(settings)
    except UsageError as refusal:  # the host is judged all the same
        findings[Finding("options", "error", refusal.problem, refusal.fix)], chosen = [], None
    if not chosen:
        return HostReport(findings, ready, None, "")
    why = choice.reason(chosen.cluster, tried[: tried.index(chosen)], settings)
    return HostReport(findings, ready, chosen.cluster.provider, why)


def _cache(cluster: LocalCluster) -> list[Finding]:
    missing = store.missing([*provider(cluster.provider).tools(cluster), clients.item()])
    versions = ", ".join(
        f"{package.removeprefix('kubernetes-').replace('client', 'kubectl')} {version}"
        for package, version in pins.table()["conda"]["client"].items()
    )
    if not missing:
        return [Finding("tools", "ok", f"the cache holds all that {cluster.provider} needs, with {versions}")]
    return [
        Finding("tools", "ok", f"`up` will get {', '.join(item.name for item in missing)}, with {versions}"),
        hardware.disk(
            "cache disk", paths.cache(), sum(item.gib for item in missing) * GIB, setting="DEVKIT_CACHE"
        ),
    ]


def _client() -> Finding:
    version = importlib.metadata.version("kubernetes")
    detail = f"Python's Kubernetes client is at {version}"
    if version == "36.0.0":
        return Finding(
            "client", "error", f"{detail}, which sends no token", "pip install 'kubernetes>=36.0.1'"
        )
    return Finding("client", "ok", detail)


def _own_helm() -> list[Finding]:
    """devkit brings its own Helm and needs no plug-in. This is for those who run helmfile themselves."""
    try:
        helm = programs.run(["helm", "version", "--short"], timeout=30).strip()
        plugins = programs.run(["helm", "plugin", "list"], timeout=30)
    except programs.ProgramFailed:
        return []
    if not (diff := re.search(r"^diff\s+(\S+)", plugins, re.MULTILINE)):
        return [
            Finding("helm", "ok", f"your own Helm {helm} has no helm-diff: use `helmfile sync`, not `apply`")
        ]
    detail = f"your own Helm {helm} has helm-diff {diff[1]}"
    if host.version(helm) >= (4,) and host.version(diff[1]) < _HELM_DIFF:
        return [
            Finding("helm", "warning", f"{detail}, too old for `helmfile apply`", "helm plugin update diff")
        ]
    return [Finding("helm", "ok", detail)]

"""From the settings to the cluster that `up` is to make: its provider, and whether its GPUs are real."""

from dataclasses import dataclass, replace

from devkit.clusters.local import LocalCluster
from devkit.core import mounts
from devkit.core.errors import DevkitError, UsageError
from devkit.core.progress import Progress
from devkit.core.settings import Settings
from devkit.core.units import quantity
from devkit.providers.findings import Finding
from devkit.providers.registry import NAMES, provider
from devkit.system import host

# The options that only some providers have.
_TAKEN_BY = {
    "workers": ("nvkind", "kind"),
    "reserve_memory": ("embedded",),
    "nodes": ("embedded",),
    "stack": ("embedded",),
    "simulate_gpus": ("embedded", "kind"),
}


@dataclass(frozen=True)
class Verdict:
    cluster: LocalCluster
    findings: list[Finding]

    @property
    def obstacle(self) -> Finding | None:
        return next((finding for finding in self.findings if finding.status == "error"), None)


def choose(settings: Settings, progress: Progress) -> LocalCluster:
    """The first of the candidates that the host is ready for. Nothing is changed or downloaded."""
    refused = []
    for verdict in map(judge, candidates(settings)):
        if verdict.obstacle:
            refused.append(verdict)
            continue
        provider(verdict.cluster.provider).check(verdict.cluster)
        if not settings.provider and not LocalCluster.load(settings.cluster):
            progress.note(f"Using {verdict.cluster.provider}: {reason(verdict.cluster, refused, settings)}")
        for warning in (finding for finding in verdict.findings if finding.status == "warning"):
            progress.note(f"{warning.detail}; fix: {warning.fix}")
        return verdict.cluster
    raise _refusal(refused)


def candidates(settings: Settings) -> list[LocalCluster]:
    """What `up` may make, best first. With a card in the host, simulated GPUs have to be asked for."""
    if known := LocalCluster.load(settings.cluster):
        _refuse_another_kind(known, settings)
    if name := known.provider if known else settings.provider:
        if lacking := _lacking(name, settings):
            raise UsageError(f"{name} has no use for {lacking}", fix="leave it out, or use another provider")
        return [as_asked(name, settings)]
    unfit = "kind" if host.has_card() and not settings.simulate_gpus else "nvkind"
    if names := [name for name in NAMES if name != unfit and not _lacking(name, settings)]:
        return [as_asked(name, settings) for name in names]
    raise UsageError(
        f"no provider takes both --workers and {_lacking('kind', settings)}", fix="leave one of them out"
    )


def as_asked(name: str, settings: Settings) -> LocalCluster:
    """The cluster on one provider, with what the settings give laid over what an earlier `up` was given."""
    cluster = LocalCluster.load(settings.cluster)
    if not cluster or cluster.provider != name:
        real = name == "nvkind" or (name == "embedded" and not settings.simulate_gpus and host.has_card())
        cluster = LocalCluster(settings.cluster, name, simulated_gpus=not real)
        if settings.stack == "charts":
            cluster = replace(cluster, stack="charts", kyverno=True)
    if settings.gpus is not None:
        cluster = replace(cluster, gpus=settings.gpus)
    if settings.workers:
        cluster = replace(cluster, workers=settings.workers)
    if settings.mount is not None:
        cluster = replace(cluster, mounts=mounts.parse(settings.mount))
    if settings.reserve_memory:
        cluster = replace(cluster, reserve_memory=int(quantity(settings.reserve_memory)))
    if settings.nodes is None and not cluster.nodes and (settings.gpus_per_node or settings.rack_size):
        flag = "--gpus-per-node" if settings.gpus_per_node else "--rack-size"
        raise UsageError(f"{flag} describes kwok nodes, and there are none", fix="pass --nodes N too")
    extras = {"kyverno", "prometheus", "mirror", "nodes", "gpus_per_node", "rack_size"}
    return replace(cluster, **settings.model_dump(include=extras, exclude_none=True))


def judge(cluster: LocalCluster) -> Verdict:
    return Verdict(cluster, provider(cluster.provider).examine(cluster))


def reason(chosen: LocalCluster, refused: list[Verdict], settings: Settings) -> str:
    if settings.provider:
        return "it was asked for"
    if LocalCluster.load(chosen.name):
        return f"the cluster {chosen.name} was made with it"
    if refused and (obstacle := refused[-1].obstacle):
        return f"{refused[-1].cluster.provider} cannot run, as {obstacle.detail}"
    if option := _lacking("embedded" if chosen.simulated_gpus else "nvkind", settings):
        return f"it is the first that takes {option}"
    if not chosen.simulated_gpus:
        return "the host has a card and is ready for it"
    return "simulated GPUs were asked for" if settings.simulate_gpus else "the host has no NVIDIA card"


def _refusal(refused: list[Verdict]) -> DevkitError:
    """One error for all the candidates, with the easiest fix: embedded's, unless the system rules it out."""
    obstacles = {verdict.cluster.provider: verdict.obstacle for verdict in refused if verdict.obstacle}
    easiest = min(obstacles, key=lambda name: (obstacles[name].name == "system", name != "embedded"))
    problem = obstacles[easiest].detail
    if len(set(obstacles.values())) > 1:
        problem = f"no provider can run here; the fix is for {easiest}, and `devkit doctor` has the others"
        problem += "".join(f"\n  {name}: {obstacle.detail}" for name, obstacle in obstacles.items())
    return DevkitError(problem, fix=obstacles[easiest].fix)


def _lacking(name: str, settings: Settings) -> str | None:
    for part in ("kyverno", "prometheus"):
        if getattr(settings, part) is False and name != "embedded":  # the others always run it
            return f"--without {part}"
    given = (key for key, takers in _TAKEN_BY.items() if getattr(settings, key) and name not in takers)
    return next((f"--{key.replace('_', '-')}" for key in given), None)


def _refuse_another_kind(known: LocalCluster, settings: Settings) -> None:
    fix = f"run `devkit down --cluster {known.name}` first, or name a second cluster with --cluster"
    if settings.provider not in (None, known.provider):
        raise UsageError(f"the cluster {known.name!r} was made with {known.provider}", fix=fix)
    if settings.simulate_gpus and not known.simulated_gpus:
        raise UsageError(f"the cluster {known.name!r} was made with real GPUs", fix=fix)
    if known.provider == "embedded" and settings.stack not in (None, known.stack):
        raise UsageError(f"the cluster {known.name!r} was made with --stack {known.stack}", fix=fix)

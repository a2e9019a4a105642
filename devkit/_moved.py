"""The names of earlier releases. Each gives the very object that it gave then, from its new place."""

import importlib
import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

# A package's entry covers the modules in it.
MOVED = {
    "devkit.cli.curves": "devkit.cli.render.curves",
    "devkit.cli.grid": "devkit.cli.render.grid",
    "devkit.cli.outlook": "devkit.cli.render.outlook",
    "devkit.cli.output": "devkit.cli.render.output",
    "devkit.cli.runs": "devkit.cli.render.runs",
    "devkit.cli.steps": "devkit.cli.render.steps",
    "devkit.cli.views": "devkit.cli.render.views",
    "devkit.jobs.admission": "devkit.backends.kubernetes.admission",
    "devkit.jobs.collect": "devkit.backends.kubernetes.collect",
    "devkit.jobs.follow": "devkit.backends.kubernetes.follow",
    "devkit.jobs.inputs": "devkit.backends.kubernetes.inputs",
    "devkit.jobs.listing": "devkit.backends.kubernetes.listing",
    "devkit.jobs.otel": "devkit.backends.kubernetes.otel",
    "devkit.jobs.submit": "devkit.backends.kubernetes.submit",
    "devkit.jobs.why": "devkit.why.finished",
    "devkit.model.changes": "devkit.stack.changes",
    "devkit.model.dashboard": "devkit.monitoring.grafana",
    "devkit.model.diagnosis": "devkit.core.diagnosis",
    "devkit.model.evictions": "devkit.queues.evictions",
    "devkit.model.expectations": "devkit.jobs.expectations",
    "devkit.model.exposure": "devkit.queues.exposure",
    "devkit.model.findings": "devkit.providers.findings",
    "devkit.model.forecast": "devkit.queues.forecast",
    "devkit.model.gangs": "devkit.queues.gangs",
    "devkit.model.gpus": "devkit.system.gpus",
    "devkit.model.job": "devkit.jobs.spec",
    "devkit.model.lint": "devkit.lint",
    "devkit.model.manifests": "devkit.clusters.builders",
    "devkit.model.metrics": "devkit.pod.agent.metrics",
    "devkit.model.mounts": "devkit.core.mounts",
    "devkit.model.nodes": "devkit.queues.nodes",
    "devkit.model.objects": "devkit.core.objects",
    "devkit.model.obstacles": "devkit.queues.obstacles",
    "devkit.model.occupancy": "devkit.queues.occupancy",
    "devkit.model.page": "devkit.monitoring.page",
    "devkit.model.pair": "devkit.backends.kubernetes.pair",
    "devkit.model.patches": "devkit.backends.kubernetes.patches",
    "devkit.model.plans": "devkit.queues.plans",
    "devkit.model.presets": "devkit.jobs.presets",
    "devkit.model.profile": "devkit.clusters.profile",
    "devkit.model.queues": "devkit.queues.tree",
    "devkit.model.rayjob": "devkit.backends.kubernetes.rayjob",
    "devkit.model.raypods": "devkit.backends.kubernetes.raypods",
    "devkit.model.readings": "devkit.backends.kubernetes.readings",
    "devkit.model.rehearsal": "devkit.queues.rehearsal",
    "devkit.model.shares": "devkit.queues.shares",
    "devkit.model.snapshot": "devkit.queues.snapshot",
    "devkit.model.why": "devkit.why",
    "devkit.queues.why": "devkit.why.gather",
    "devkit.stack.cluster": "devkit.clusters.cluster",
    "devkit.stack.consoles": "devkit.monitoring.consoles",
    "devkit.stack.panels": "devkit.monitoring.panels",
    "devkit.stack.prometheus": "devkit.monitoring.prometheus",
    "devkit.stack.tree": "devkit.stack.queue_release",
    "devkit.stack.work": "devkit.queues.work",
    "devkit.why.case": "devkit.why.facts",
    "devkit.why.setbacks": "devkit.why.interruptions",
}

# Single names that a module has lost, by that module's present path.
RENAMED = {
    "devkit.cli.dashboard": {"REFRESH": "devkit.api.dashboard.REFRESH"},
    "devkit.cli.fairshare": {"entries": "devkit.cli.render.released.entries"},
    "devkit.cli.render.grid": {"plain": "devkit.queues.tree.plain"},
    "devkit.cli.render.outlook": {"outlook": "devkit.cli.render.released.outlook"},
    "devkit.cli.render.views": {
        "show": "devkit.cli.render.released.show",
        "facts": "devkit.cli.render.released.facts",
        "caveats": "devkit.cli.render.released.caveats",
    },
    "devkit.cli.why": {"show": "devkit.cli.render.views.show_diagnosis"},
    "devkit.lifecycle.choice": {"Verdict": "devkit.lifecycle.choice.Candidate"},
    "devkit.backends.kubernetes.follow": {"LogReader": "devkit.jobs.logs.LogReader"},
    "devkit.cli.render.runs": {"cluster_of": "devkit.lifecycle.backends.cluster_of"},
    "devkit.cli.report": {"write_page": "devkit.jobs.report.files.write_page"},
    "devkit.jobs.report.evidence": {"Step": "devkit.jobs.report.evidence.TrainingStep"},
    "devkit.checks.sandbox": {"PATIENCE": "devkit.checks.sandbox.TIMEOUT"},
    "devkit.checks.training": {"PATIENCE": "devkit.checks.training.TIMEOUT"},
    "devkit.lint": {"Cluster": "devkit.lint.findings.ClusterObjects"},
    "devkit.lint.findings": {
        "Cluster": "devkit.lint.findings.ClusterObjects",
        "Scene": "devkit.lint.findings.LintContext",
        "exceeds": "devkit.queues.nodes.exceeds",
    },
    "devkit.providers.findings": {"Finding": "devkit.providers.findings.HostFinding"},
    "devkit.providers.kind.nodes": {"PATIENCE": "devkit.providers.kind.nodes.READY_TIMEOUT"},
    "devkit.queues.exposure": {"Job": "devkit.queues.exposure.GpuDemand"},
    "devkit.queues.obstacles": {
        "for_good": "devkit.queues.obstacles.permanent_obstacle",
        "for_now": "devkit.queues.obstacles.present_obstacle",
    },
    "devkit.queues.rehearsal": {"is_fake": "devkit.core.objects.is_fake"},
    "devkit.stack.records": {"Record": "devkit.stack.records.ReleaseRecord"},
    "devkit.lifecycle.doctor": {"Report": "devkit.lifecycle.doctor.HostReport"},
    "devkit.providers.base": {"FORMAT": "devkit.clusters.local.FORMAT"},
    "devkit.queues.forecast": {"Verdict": "devkit.queues.forecast.Action"},
    "devkit.queues.live": {"for_lint": "devkit.lint.live.for_lint"},
    "devkit.why": {"Case": "devkit.why.facts.WorkloadFacts"},
    "devkit.why.facts": {"Case": "devkit.why.facts.WorkloadFacts"},
    "devkit.why.interruptions": {"HOST_MEMORY_LOW": "devkit.why.failures.HOST_MEMORY_LOW"},
    "devkit.why.pods": {"by_output": "devkit.why.failures.by_output"},
    "devkit.why.waiting": {"misplaced_queue": "devkit.why.labels.misplaced_queue"},
}


class _OldPaths:
    """A finder and loader, in the sense of Python's import system."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if new_path(name):
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        spec = PathFinder.find_spec(name, path) if name in RENAMED else None
        if spec and spec.origin:
            spec.loader = _WithOldNames(name, spec.origin)
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(str(new_path(module.__name__)))


class _WithOldNames(SourceFileLoader):
    """Loads a module, and has it answer to its names in RENAMED."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["__getattr__"] = partial(_renamed, module.__name__)


def _renamed(module: str, name: str) -> object:
    if name not in RENAMED[module]:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    new_module, _, new_name = RENAMED[module][name].rpartition(".")
    return getattr(importlib.import_module(new_module), new_name)


def new_path(name: str) -> str | None:
    """Where the module of this name is now, or None if it has not moved."""
    package, _, inner = name.rpartition(".")
    if name in MOVED:
        return MOVED[name]
    if package in MOVED:
        return f"{MOVED[package]}.{inner}"
    return None


def install() -> None:
    sys.meta_path.insert(0, _OldPaths())

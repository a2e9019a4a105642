"""A check's own corner of a cluster, and its record of what it saw there.

A check never evicts anyone's work. Its pods are pinned to a node where KAI has placed nothing, and its queues
lie under a root with no quota and no weight, which may use idle GPUs but can never reclaim any.
"""

import contextlib
import re
import secrets
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from devkit.backends.kubernetes import submit as jobs
from devkit.clusters import builders
from devkit.clusters.cluster import Cluster
from devkit.core import paths
from devkit.core.objects import (
    HOST_LABEL,
    RUN_LABEL,
    SCHEDULER,
    Obj,
    allocatable,
    dig,
    is_bound,
    is_finished,
    is_leaving,
    is_schedulable,
    name_of,
    requested,
)
from devkit.core.progress import Progress
from devkit.core.units import counted
from devkit.jobs.run import Run
from devkit.jobs.spec import JobSpec
from devkit.system.kube import Kube

PATIENCE = 30  # seconds for KAI to act; it needs about 2
SETTLE = 2  # seconds, and so scheduling cycles, in which nothing must happen


class Failed(Exception):
    """The cluster did not do what the check claims."""


class CannotRun(Exception):
    """The check proves nothing here, one way or the other."""


class Sandbox:
    def __init__(self, cluster: Cluster, check: str, *, only_node: str | None = None) -> None:
        self.cluster, self.kube, self.profile = cluster, cluster.kube, cluster.profile
        self.name = f"devkit-{check}-{secrets.token_hex(3)}"  # of its namespace, and of its root queue
        self.evidence: dict[str, Any] = {"claims": [], "simulated_gpus": cluster.profile.simulated_gpus}
        self.runs: list[Run] = []
        self._only_node = only_node
        self._made: list[Obj] = []  # outside its namespace, and that namespace

    def claim(self, holds: object, statement: str, *, otherwise: str = "") -> None:
        """Record something that the check has shown, or end it."""
        if not holds:
            raise Failed(otherwise or f"it is not so that {statement}")
        self.evidence["claims"].append(statement)

    @cached_property
    def node(self) -> Obj:
        node = idle_node(self.kube, self._only_node)
        self.evidence |= {"node": name_of(node), "gpus": int(allocatable(node))}
        return node

    @property
    def _hostname(self) -> str:
        """On some clouds this label is not the node's name."""
        return str(dig(self.node, "metadata", "labels", HOST_LABEL) or name_of(self.node))

    def gpus(self, *, least: int) -> int:
        """How many the check has to itself."""
        if not self.profile.image:
            raise CannotRun("the cluster has no workload image; set `image` in devkit.yaml (see SETUP.md)")
        if (count := int(allocatable(self.node))) < least:
            raise CannotRun(
                f"it needs a node with {counted(least, 'GPU')}, and the largest idle one has {count}"
            )
        return count

    @cached_property
    def namespace(self) -> str:
        self.create(builders.namespace(self.name))
        self.kube.wait("ServiceAccount", self.name, until=bool, what="a default account", seconds=PATIENCE)
        return self.name

    def queues(self, limit: int, **quotas: int) -> list[str]:
        """Make the root, capped at `limit` GPUs, and a queue below it for each quota. Returns their names."""
        self.create(builders.queue(self.name, limit=limit, weight=0))
        leaves = [
            builders.queue(f"{self.name}-{leaf}", quota=n, parentQueue=self.name)
            for leaf, n in quotas.items()
        ]
        self.create(*leaves)
        return list(map(name_of, leaves))

    def create(self, *objects: Obj) -> None:
        for obj in objects:
            if "namespace" not in obj["metadata"]:
                self._made.append(obj)  # first, so that Ctrl-C between the two loses nothing
            self.kube.create(obj)

    def idle_pod(self, gpus: int, *, scheduler: str = SCHEDULER) -> Obj:
        return builders.idle_pod_spec(self.profile, gpus, node=self._hostname, scheduler=scheduler)

    def start_gang(self, name: str, queue: str, size: int, gpus_each: int) -> str:
        """Returns the group that labels its members."""
        group = f"{self.name}-{name}"  # KAI needs PodGroups' names to be unique across namespaces
        self.create(*builders.gang(group, self.namespace, queue, self.idle_pod(gpus_each), size))
        return group

    def submit(self, name: str, **spec: Any) -> Run:
        job = JobSpec(name=f"{self.name}-{name}", namespace=self.namespace, **spec)
        draft = jobs.draft(job, self.profile, patches=[{"spec": builders.pinned_to(self._hostname)}])
        self.runs.append(jobs.submit(self.cluster, draft, Progress()))
        return self.runs[-1]

    def binds(self, group: str, count: int) -> bool:
        """Whether that many of a group's pods get bound in time."""
        changes = self.kube.watch("Pod", self.namespace, labels=_in(group), seconds=PATIENCE)
        return any(bound(pods) >= count for pods in changes)

    def bound_counts(self, *groups: str) -> set[int]:
        """Every number of bound pods that these groups have while things settle."""
        return set(map(bound, self.kube.watch("Pod", self.namespace, labels=_in(*groups), seconds=SETTLE)))

    def refusal(self, group: str) -> str:
        """Wait for KAI to say why it does not schedule a group."""

        def reason(pod_groups: list[Obj]) -> str | None:
            said = (
                entry
                for obj in pod_groups
                for entry in dig(obj, "status", "schedulingConditions", default=[])
            )
            return next((_first_sentence(entry["message"]) for entry in said), None)

        what = "KAI to say why a gang waits"
        return self.kube.wait(
            "PodGroup", self.namespace, labels=_in(group), until=reason, what=what, seconds=PATIENCE
        )

    def remove(self, *groups: str) -> None:
        """Delete these groups, or all the work in the sandbox, and wait until their GPUs are free."""
        labels = _in(*groups) if groups else None
        for kind in ("RayJob", "RayCluster", "Pod", "PodGroup"):
            self.kube.delete_all(kind, self.name, labels=labels, grace=0)
        for pods in self.kube.watch("Pod", self.name, labels=labels, seconds=2 * PATIENCE):
            if not pods:
                return
            self.kube.delete_all("Pod", self.name, labels=labels, grace=0)  # an operator may have made more

    def close(self) -> None:
        if not all(run.outcome for run in self.runs):
            self._end_runs()
        if self._made:
            self.remove()
        for obj in reversed(self._made):
            self.kube.delete(f"{obj['apiVersion']}/{obj['kind']}", name_of(obj))
        for run in self.runs:
            with contextlib.suppress(OSError):  # a folder that stays must not cost the verdict
                paths.remove_tree(run.folder)

    def _end_runs(self) -> None:
        """Gently: under Docker a runner writes as root, and gives its files to the user as it leaves."""
        self.kube.delete_all("RayJob", self.name)
        for pods in self.kube.watch("Pod", self.name, labels=RUN_LABEL, seconds=PATIENCE):
            if not pods:
                return


def bound(pods: Iterable[Obj]) -> int:
    return sum(is_bound(pod) and not is_leaving(pod) for pod in pods)


def idle_node(kube: Kube, only: str | None = None) -> Obj:
    """The node with the most GPUs among those that hold no GPU work, and nothing that KAI could evict."""
    busy = busy_nodes(kube)
    nodes = [node for node in kube.each("Node") if allocatable(node) and only in (None, name_of(node))]
    nodes = [node for node in nodes if is_schedulable(node)]
    if idle := [node for node in nodes if name_of(node) not in busy]:
        return max(idle, key=allocatable)
    if not nodes:
        raise CannotRun("no ready node has a GPU")
    raise CannotRun(f"every GPU node holds other work, such as {busy[name_of(nodes[0])]}; wait for it to end")


def _let_ended_runs_go(kube: Kube) -> None:
    """`submit` returns a few seconds before its pods are gone."""
    for pods in kube.watch("Pod", labels=RUN_LABEL, seconds=PATIENCE):
        runs = {pod["metadata"]["labels"][RUN_LABEL] for pod in pods if not is_finished(pod)}
        if not any((paths.runs_dir() / name / "outcome.json").exists() for name in runs):
            return


def busy_nodes(kube: Kube) -> dict[str, str]:
    """The nodes with GPU work or work that KAI placed, each with one such pod."""
    _let_ended_runs_go(kube)
    return {
        pod["spec"]["nodeName"]: f"{pod['metadata']['namespace']}/{name_of(pod)}"
        for pod in kube.each("Pod", fields="spec.nodeName!=")
        if not is_finished(pod) and (pod["spec"].get("schedulerName") == SCHEDULER or requested(pod["spec"]))
    }


def _in(*groups: str) -> str:
    return f"{builders.GROUP_LABEL} in ({','.join(groups)})"


def _first_sentence(message: str) -> str:
    return re.split(r"\.\s|\n", message.strip().removeprefix("PodSchedulingErrors: "))[0].rstrip(".")

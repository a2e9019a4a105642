"""`test`: proving that a cluster does what it should."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from devkit.api.base import PathLike, SessionBase, scoped
from devkit.checks import environment, suite, verdicts
from devkit.checks import junit as junit_xml
from devkit.checks.sandbox import CannotRun, idle_node
from devkit.clusters.cluster import Cluster
from devkit.core import paths
from devkit.core.errors import Declined, UsageError
from devkit.core.objects import allocatable, name_of
from devkit.core.units import counted
from devkit.lifecycle.connect import with_chosen_image
from devkit.system.api import Forbidden


@dataclass(frozen=True)
class CheckResults:
    passed: bool
    checks: list[suite.Result]
    finished: float  # seconds since 1970
    environment: environment.Environment  # the versions and hardware that the verdicts rest on
    file: Path | None  # where all this is saved


class CheckCommands(SessionBase):
    @scoped
    def test(
        self,
        *names: str,
        junit: PathLike | None = None,
        approve: Callable[[list[str]], bool] | None = None,
        on_result: Callable[[suite.Result], object] | None = None,
    ) -> CheckResults:
        """Run these checks, or all of them. A check that fails is a result, and raises nothing.

        On someone else's cluster, `approve` is first told what the checks will use, and may say no.
        `on_result` hears of each check as it ends.
        """
        checks = suite.choose(names)
        if self.context is not None and not names:
            raise UsageError(
                "on someone else's cluster, name the checks", fix="for example: devkit test gang fairshare"
            )
        if junit:
            _check_writable(Path(junit))
        cluster = self._connect()
        cluster = replace(cluster, profile=with_chosen_image(cluster.profile))
        node = None if cluster.local else _choose_a_node(cluster, checks, approve)

        results = []
        for result in suite.run(cluster, checks, self.progress, node=node):
            results.append(result)
            if on_result:
                on_result(result)
        ran_on = environment.read(cluster, results)
        summary = verdicts.summarize(results, ran_on)
        file = self._save(summary)
        if junit:
            paths.write_atomically(Path(junit), junit_xml.render(results, ran_on))
        return CheckResults(
            passed=summary["passed"],
            checks=results,
            finished=summary["finished"],
            environment=ran_on,
            file=file,
        )

    def _save(self, summary: dict[str, Any]) -> Path | None:
        """A home that cannot be written to must not cost the verdicts."""
        try:
            return verdicts.save(summary)
        except OSError as error:
            self.progress.note(f"The verdicts were not saved in {paths.home()}: {error.strerror}")
            return None


def _check_writable(file: Path) -> None:
    if file.is_dir() or not os.access(paths.nearest_existing(file.absolute().parent), os.W_OK):
        raise UsageError(f"cannot write {file}", fix="give --junit a file in a folder of your own")


def _choose_a_node(
    cluster: Cluster, checks: dict[str, suite.Check], approve: Callable[[list[str]], bool] | None
) -> str:
    """The name of the one idle node that the checks may use, or "" if there is none."""
    name = ""
    try:
        node = idle_node(cluster.kube)
    except CannotRun:
        use = "no GPU: no GPU node is idle, so checks that need one will not run"
    except Forbidden:
        use = "no GPU: you may not list the nodes and pods, so checks that need one will not run"
    else:
        name = name_of(node)
        use = f"up to {counted(allocatable(node), 'GPU')}, on the idle node {name}"
    uses = [f"On {cluster.name} the checks will use {use}."]
    uses += [
        f"The check {title} uses {check.also_uses}." for title, check in checks.items() if check.also_uses
    ]
    if approve and not approve(uses):
        raise Declined("the checks were not run", fix="agree to what they use, or pass --yes")
    return name

"""The checks by name, and running them."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devkit.checks import (
    ddp,
    disagg,
    failures,
    fairshare,
    gang,
    grpo,
    monitoring,
    policy,
    resume,
    sft,
    topology,
)
from devkit.checks.sandbox import PATIENCE, CannotRun, Failed, Sandbox
from devkit.clusters.cluster import Cluster
from devkit.core.errors import DevkitError, TimedOut, UsageError
from devkit.core.names import suggest
from devkit.core.objects import name_of
from devkit.core.progress import Progress
from devkit.system.api import Forbidden, Unauthorized, Unreachable


@dataclass(frozen=True)
class Check:
    run: Callable[[Sandbox], None]
    seconds: float  # the time to expect, on two cores
    also_uses: str = ""  # what it touches besides the one node, for those who are asked to agree


CHECKS = {
    "gang": Check(gang.run, 12),
    "fairshare": Check(fairshare.run, 12),
    "monitoring": Check(monitoring.run, 15),
    "policy": Check(policy.run, 3, "a short-lived access list for two queue names of its own"),
    "topology": Check(topology.run, 10, "two idle GPU nodes in each of two racks"),
    "sft": Check(sft.run, 80),
    "grpo": Check(grpo.run, 90),
    "resume": Check(resume.run, 85),
    "ddp": Check(ddp.run, 75),
    "disagg": Check(disagg.run, 150),
}


@dataclass(frozen=True)
class Result:
    name: str
    passed: bool
    seconds: float
    evidence: dict[str, Any]
    ran: bool = True
    reason: str = ""  # why it failed, or did not run
    folder: Path | None = None  # where a failure's events, manifests and logs are


def choose(names: Sequence[str]) -> dict[str, Check]:
    for name in set(names) - CHECKS.keys():
        raise UsageError(f"there is no check named {name!r}", fix=suggest(name, CHECKS))
    return {name: CHECKS[name] for name in names or CHECKS}


def run(
    cluster: Cluster, checks: dict[str, Check], progress: Progress, *, node: str | None = None
) -> Iterator[Result]:
    """One result after the other. Given a `node`, the checks use no other."""
    namespaces = set()
    for name, check in checks.items():
        box, started = Sandbox(cluster, name, only_node=node), time.monotonic()
        namespaces.add(box.name)
        ending: dict[str, Any] = {}
        with progress.step(f"Checking {name}", expect=check.seconds, quiet=True):
            try:
                check.run(box)
            except (CannotRun, Forbidden) as error:
                ending = {"ran": False, "reason": str(error)}
            except (Unauthorized, Unreachable):
                raise
            except (Failed, DevkitError) as error:
                ending = {"reason": str(error), "folder": failures.save(box)}
            finally:
                _note_ray_version(box)
                with contextlib.suppress(Forbidden, Unreachable):
                    box.close()
        yield Result(name, not ending, round(time.monotonic() - started, 1), box.evidence, **ending)
    with progress.step("Cleaning up", quiet=True), contextlib.suppress(TimedOut, Forbidden):
        cluster.kube.wait(
            "Namespace",
            until=lambda found: namespaces.isdisjoint(map(name_of, found)),
            what="the checks' namespaces to go",
            seconds=PATIENCE,
        )


def _note_ray_version(box: Sandbox) -> None:
    """Keep what the check's jobs said of their Ray, before their folders are removed."""
    for run in box.runs:
        for attempt in run.attempts():
            if attempt.get("ray"):
                box.evidence["ray"] = attempt["ray"]

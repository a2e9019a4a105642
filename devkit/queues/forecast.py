"""What KAI does next with a waiting gang, and if it leaves it waiting, why."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from devkit.core.diagnosis import NO_FIX, Diagnosis, clock, some
from devkit.core.units import counted
from devkit.queues import evictions, obstacles
from devkit.queues.evictions import Claim, Victim
from devkit.queues.snapshot import Group, Snapshot

Action = Literal["start", "repack", "reclaim", "preempt", "wait"]


@dataclass(frozen=True)
class Forecast:
    verdict: Action
    diagnosis: Diagnosis
    victims: Sequence[Victim] = ()


def forecast(snapshot: Snapshot, group: Group, now: float) -> Forecast:
    """`group` need not be in the snapshot. The steps follow the order of KAI's actions."""
    if fault := obstacles.in_queue(snapshot, group) or obstacles.in_gang(group):
        return Forecast("wait", fault)
    snapshot = snapshot.with_group(group)
    core, elastic = ([pod for pod in pods if not pod.node] for pods in group.split())
    claim = Claim(snapshot, group, core or elastic[:1])

    if fault := obstacles.for_good(claim):
        return Forecast("wait", fault)
    if not claim.over("limit", claim.held) and snapshot.fits(claim.pods, snapshot.free):
        return Forecast("start", Diagnosis("fits", "its queue and the nodes have room for it", NO_FIX))
    if victims := evictions.repack(claim):
        return _evicting("repack", f"KAI evicts {_jobs(victims)}, to start again on other nodes", victims)
    return _by_force(claim, now) or _later(claim, now) or Forecast("wait", obstacles.for_now(claim))


def _by_force(claim: Claim, now: float) -> Forecast | None:
    if victims := evictions.reclaim(claim, now):
        queues = some(repr(victim.group.queue) for victim in victims)
        return _evicting("reclaim", f"KAI reclaims from {queues}, and evicts {_jobs(victims)}", victims)
    if victims := evictions.preempt(claim, now):
        return _evicting("preempt", f"KAI evicts {_jobs(victims)}, of lower priority in its queue", victims)
    return None


def _later(claim: Claim, now: float) -> Forecast | None:
    """If only minimum runtimes are in the way, the earliest moment at which they no longer are."""
    if not (best := _by_force(claim, math.inf)):
        return None
    while (last := max(best.victims, key=lambda victim: victim.safe_until)).safe_until > now + 1:
        halfway = (now + last.safe_until) / 2
        if sooner := _by_force(claim, halfway):
            best = sooner
        else:
            now = halfway
    if not last.safe_until:
        return best
    setting = f"{best.verdict}MinRuntime"
    diagnosis = Diagnosis(
        "minimum-runtime",
        f"it may evict {last.group} in queue {last.group.queue!r}, "
        f"but that job's minimum runtime lasts until {clock(last.safe_until)}",
        f"wait until then, or lower {setting} on {last.group.queue!r} or the ancestor that sets it",
    )
    return Forecast("wait", diagnosis)


def _evicting(verdict: Action, cause: str, victims: list[Victim]) -> Forecast:
    return Forecast(verdict, Diagnosis("making-room", cause, NO_FIX), victims)


def _jobs(victims: list[Victim]) -> str:
    gpus = sum(victim.held.gpu for victim in victims)
    return some(victim.group for victim in victims) + (f" ({counted(gpus, 'GPU')})" if gpus else "")

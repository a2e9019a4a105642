"""`devkit plan --queue`: what a live cluster would do with one more job."""

import time

from devkit.cli.fairshare import entries
from devkit.cli.render import output, views
from devkit.cli.render.grid import plain
from devkit.cli.why import show
from devkit.clusters.cluster import Cluster
from devkit.core.diagnosis import some
from devkit.core.errors import UsageError
from devkit.core.units import counted
from devkit.queues import live
from devkit.queues.forecast import forecast
from devkit.queues.nodes import REAL_JOB, REHEARSAL_JOB
from devkit.queues.plans import supposed_job

_VERDICTS = {
    "start": ("start now", "bold green"),
    "repack": ("start after repacking", "bold yellow"),
    "reclaim": ("start by reclaim", "bold yellow"),
    "preempt": ("start by preemption", "bold yellow"),
    "wait": ("wait", "bold red"),
}


def outlook(
    cluster: Cluster, queue: str, gpus: int, pods: int | None, priority: str, *, kwok: bool, as_json: bool
) -> None:
    snapshot = live.snapshot(cluster)
    if kwok and not any(node.fake for node in snapshot.nodes):
        raise UsageError("the cluster has no kwok nodes", fix="drop --kwok, or run `devkit up --nodes N`")
    job = supposed_job(snapshot, queue, gpus, pods, priority, REHEARSAL_JOB if kwok else REAL_JOB)
    found = forecast(snapshot, job, time.time())
    ahead = [str(other) for other in snapshot.ahead_of(job)]
    if as_json:
        victims: dict[tuple[str, str], float] = {}
        for victim in found.victims:
            key = str(victim.group), victim.group.queue
            victims[key] = victims.get(key, 0) + victim.held.gpu
        output.as_json(
            {
                "verdict": found.verdict,
                **vars(found.diagnosis),
                "pods": job.size,
                "ahead": ahead,
                "victims": [{"name": n, "queue": q, "gpus": plain(held)} for (n, q), held in victims.items()],
                **views.facts(cluster, snapshot),
                "queues": list(entries(snapshot.with_group(job))),
            }
        )
        return
    shape = f"{counted(job.size, 'pod')} of {counted(gpus // job.size, 'GPU')}"
    output.line(f"A job of {shape} in queue {queue} would ", _VERDICTS[found.verdict], ".")
    if found.verdict != "start":
        show(found.diagnosis)
    if ahead and found.verdict != "start":
        output.line(f"Ahead of it in the queue, and first to be offered freed GPUs: {some(ahead)}.")
    for note in views.caveats(cluster, snapshot):
        output.out.print(note, soft_wrap=True)
    if not kwok and any(node.fake for node in snapshot.nodes):
        output.line(("Pass --kwok to ask about a job on those nodes.", "dim"))

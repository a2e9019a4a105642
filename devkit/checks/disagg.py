"""A trainer learns from a Gym on another Ray cluster, and the two end together."""

import time
from collections.abc import Callable

from devkit.backends.kubernetes import pair
from devkit.checks import training
from devkit.checks.sandbox import PATIENCE, Failed, Sandbox
from devkit.core.objects import RUN_LABEL, dig, name_of
from devkit.core.units import show_seconds
from devkit.jobs.run import Run

GYM = "python -m devkit.pod.workloads.gym"


def run(box: Sandbox) -> None:
    box.gpus(least=1)
    (queue,) = box.queues(1, pair=1)
    learns(box, queue)
    ends_together(box, queue)


def learns(box: Sandbox, queue: str) -> None:
    job = box.submit("rl", queue=queue, preset="grpo", gym=GYM)
    outcome = training.meets_marks(box, job, "GRPO with a remote Gym", "train/reward")
    counts = job.series("gym/requests", "gym/rewards_received", "gym/policies_reached")
    served, received, reached = (max(series.values(), default=0) for series in counts.values())
    box.claim(
        served == received > 0, f"the Gym counted {served:g} requests, and the trainer {received:g} rewards"
    )
    box.claim(reached == 1, "addresses went both ways: the Gym reached the trainer too")
    box.claim(outcome.attempts == 1, "control: while both were healthy, their watchers left them alone")
    box.claim(_goes(box, job), "when training ended, both clusters and the registry went")


def ends_together(box: Sandbox, queue: str) -> None:
    kube, namespace = box.kube, box.namespace

    def delete_trainer(job: Run) -> None:
        kube.delete(
            "RayCluster", kube.get("RayJob", job.name, namespace)["status"]["rayClusterName"], namespace
        )

    def delete_gym(job: Run) -> None:
        kube.delete("RayCluster", pair.gym_name(job.name), namespace)

    def set_error(job: Run) -> None:
        kube.patch("ConfigMap", pair.registry_name(job.name), namespace, merge={"data": {"error": "a drill"}})

    blows: dict[str, tuple[str, Callable[[Run], None]]] = {
        "trainer": ("deleting the trainer's cluster", delete_trainer),
        "gym": ("deleting the Gym's cluster", delete_gym),
        "error": ("setting `error`", set_error),
    }
    for name, (deed, blow) in blows.items():
        job = box.submit(name, queue=queue, gpus=0, command=["sleep", "3600"], gym="sleep 3600")
        _wait_for_watchers(box, job)
        started = time.monotonic()
        blow(job)
        gone, seconds = _goes(box, job), time.monotonic() - started
        outcome = training.watch(box, job) if gone else None
        reason = outcome.reason if outcome and outcome.outcome == "failed" else None
        box.claim(
            reason,
            f"{deed} removed both clusters and the registry in {show_seconds(seconds)} ({reason})",
            otherwise=f"{deed} did not end the pair",
        )
        box.evidence.setdefault("teardown_seconds", {})[name] = round(seconds, 2)
        box.remove()


def _wait_for_watchers(box: Sandbox, job: Run) -> None:
    heads = box.kube.wait(
        "Pod",
        box.namespace,
        labels=f"{RUN_LABEL}={job.name},ray.io/node-type=head",
        until=lambda pods: pods if [dig(pod, "status", "phase") for pod in pods] == ["Running"] * 2 else None,
        what="both heads to run",
        seconds=training.PATIENCE,
    )
    for head in heads:
        lines = box.kube.logs(name_of(head), box.namespace, pair.WATCHER, follow=True)
        if not any(line.startswith("watching") for line in lines):
            raise Failed(f"the watcher of {name_of(head)} ended before it was watching")


def _goes(box: Sandbox, job: Run) -> bool:
    selectors = {
        "RayCluster": {"labels": f"{RUN_LABEL}={job.name}"},
        "ConfigMap": {"fields": f"metadata.name={pair.registry_name(job.name)}"},
    }
    return all(
        not all(box.kube.watch(kind, box.namespace, seconds=PATIENCE, **selector))
        for kind, selector in selectors.items()
    )

"""Two teams fine-tune a model at the same time, and both learn the task."""

from collections.abc import Sequence

from devkit.checks import training
from devkit.checks.sandbox import Sandbox
from devkit.core.units import show_seconds


def run(box: Sandbox, options: Sequence[str] = ()) -> None:
    """Run the SFT preset in two queues at once. `options` go to the workload."""
    box.gpus(least=2)
    queue_a, queue_b = box.queues(2, a=1, b=1)
    runs = {
        "a": box.submit("a", queue=queue_a, preset="sft", command=["--seed=0", *options]),
        "b": box.submit("b", queue=queue_b, preset="sft", command=["--seed=1", *options]),
    }
    for team, job in runs.items():
        training.meets_marks(box, job, f"team {team.upper()}", "train/loss")

    attempts = [job.attempts()[-1] for job in runs.values()]
    last_start = max(attempt["started"] for attempt in attempts)
    first_end = min(attempt["updated"] for attempt in attempts)
    together = first_end - last_start
    box.claim(
        together > 0,
        f"the two ran side by side for {show_seconds(together)}",
        otherwise="one ran after the other",
    )
    starts = [job.series("train/loss")["train/loss"][1] for job in runs.values()]
    box.claim(
        min(starts) > 1, f"control: the untrained model's loss was {min(starts):.2f}, far from the mark"
    )

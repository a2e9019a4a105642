"""A model learns from rewards."""

from collections.abc import Sequence

from devkit.checks import training
from devkit.checks.sandbox import Sandbox


def run(box: Sandbox, options: Sequence[str] = ()) -> None:
    """Run the GRPO preset. `options` go to the workload."""
    box.gpus(least=1)
    (queue,) = box.queues(1, rl=1)
    job = box.submit("job", queue=queue, preset="grpo", command=list(options))
    training.meets_marks(box, job, "GRPO", "train/reward")
    start = job.series("validation/reward")["validation/reward"][0]
    box.claim(
        start < 0.8, f"control: the untrained model's held-out reward was {start:.2f}, short of the mark"
    )

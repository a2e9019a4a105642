"""Two workers train one model. Falling losses do not show that: ranks that never sync have them too."""

from devkit.checks import training
from devkit.checks.sandbox import Sandbox


def run(box: Sandbox) -> None:
    """Run SFT on two workers, and compare their weights and their batches."""
    box.gpus(least=2)
    (queue,) = box.queues(2, ddp=2)
    job = box.submit("job", queue=queue, preset="sft", gpus=2, workers=2)
    training.meets_marks(box, job, "SFT on 2 workers", "train/loss")
    counts = job.series("ranks/distinct_weights", "ranks/distinct_batches")
    weights = list(counts["ranks/distinct_weights"].values())
    batches = list(counts["ranks/distinct_batches"].values())
    box.claim(weights == [1], "both ranks ended with the same checksum of their weights")
    box.claim(batches == [2], "control: they saw different batches, so only syncing can have made them equal")

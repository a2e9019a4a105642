"""A reclaim costs a job the steps since its last checkpoint, and no more."""

from devkit.checks import training
from devkit.checks.sandbox import CannotRun, Sandbox
from devkit.core.units import counted


def run(box: Sandbox) -> None:
    if not box.profile.runs_path:
        raise CannotRun(
            "it keeps checkpoints in the run's folder, which only a local cluster's pods can reach"
        )
    gpus = box.gpus(least=1)
    borrower, owner = box.queues(gpus, borrower=0, owner=gpus)
    job = box.submit("job", queue=borrower, preset="sft", command=["--step-seconds=2"])
    early = training.watch(box, job, until=lambda: any(job.folder.glob("checkpoints/step_*")))
    box.claim(
        not early,
        "SFT ran on a borrowed GPU and saved a checkpoint",
        otherwise=f"SFT ended as {early.outcome} before it could be evicted: {early.reason}" if early else "",
    )

    claim = box.start_gang("owner", owner, 1, gpus)
    box.claim(box.binds(claim, 1), "the owner asked for its GPUs and got them")
    box.remove(claim)
    outcome = training.meets_marks(box, job, "the resumed job", "train/loss")

    actions = [f"{eviction['action']} by {eviction['by']}" for eviction in outcome.evictions]
    box.claim(
        actions == [f"reclaim by {claim}"],
        "the outcome names that reclaim",
        otherwise=f"the outcome names {', '.join(actions) or 'no eviction'}, and not one reclaim by {claim}",
    )
    firsts: dict[int, tuple[int, float]] = {}
    for attempt, step, values in job.points():
        if "train/loss" in values:
            firsts.setdefault(attempt, (step, values["train/loss"]))
    (_, fresh_loss), (step, loss) = firsts[1], firsts.get(2, (0, 0))
    box.evidence |= {"resumed_at": step, "steps_lost": outcome.steps_lost}
    box.claim(
        step > 1,
        f"attempt 2 went on at step {step}, having lost {counted(outcome.steps_lost, 'step')}",
        otherwise="the second attempt did not go on from the checkpoint",
    )
    box.claim(
        loss < fresh_loss / 2,
        f"control: it began at loss {loss:.2f}, where a fresh start has {fresh_loss:.2f}",
    )

"""What `submit`, `logs` and `cancel` share: finding a run's cluster, following it, showing its outcome."""

import shlex
from dataclasses import asdict

from devkit.backends.kubernetes.follow import follow
from devkit.cli.render import curves, output
from devkit.clusters.cluster import Cluster
from devkit.core.errors import UsageError
from devkit.core.progress import Progress
from devkit.core.units import counted
from devkit.jobs.run import Outcome, Run
from devkit.lifecycle.connect import connect

DETACHED = 130  # the shell's code for Ctrl-C
STYLES = {"succeeded": "green", "failed": "red", "unmet": "red", "cancelled": "yellow", "running": "cyan"}


def cluster_of(run: Run, cluster: str | None, context: str | None) -> Cluster:
    """A local cluster is found by itself. Someone else's is reached only if it is named."""
    record = run.record
    if context != record.context or cluster not in (None, record.cluster):
        raise UsageError(
            f"{run.name} is on {record.cluster or record.context}", fix=f"pass{_where(run, True)}"
        )
    return connect(record.cluster, record.context)


def follow_or_detach(
    cluster: Cluster, run: Run, progress: Progress, *, quiet_stdout: bool = False
) -> Outcome | None:
    """None if the user pressed Ctrl-C, which leaves the job running."""
    console = output.err if quiet_stdout else output.out
    try:
        return follow(cluster, run, progress, show=lambda line: output.write(line, console))
    except KeyboardInterrupt:
        output.line(console=output.err)
        return None


def show(run: Run, outcome: Outcome | None, *, json: bool) -> None:
    record = run.record
    if json:
        ended = asdict(outcome) if outcome else {"outcome": "submitted", "attempts": len(run.attempts())}
        output.as_json(
            {"name": run.name, **ended, "dir": str(run.folder), "simulated_gpus": record.simulated_gpus}
        )
    if not outcome:
        hints(run)
    elif not json:
        _show_outcome(run, outcome)


def hints(run: Run) -> None:
    output.line(f"{run.name} goes on without this terminal.", console=output.err)
    for label, command in (("Follow", "logs -f"), ("Cancel", "cancel")):
        output.line(
            (f"  {label} it: ", "dim"), f"devkit {command} {run.name}{_where(run)}", console=output.err
        )


def _show_outcome(run: Run, outcome: Outcome) -> None:
    output.line()
    for name, series in run.series("train/loss", "train/reward").items():
        if len(series) > 1 and any(series.values()):
            output.out.print(curves.sparkline(name, series))
    for verdict in outcome.verdicts:
        mark = ("✓ ", "green") if verdict["met"] else ("✗ ", "red")
        output.line(mark, verdict["expectation"], (f"  ({verdict['detail']})", "dim"))
    if outcome.evictions:
        who = ", ".join(f"{eviction['by']} ({eviction['action']})" for eviction in outcome.evictions)
        output.line(f"Evicted by {who}; {counted(outcome.steps_lost, 'step')} lost")
    facts = [counted(outcome.attempts, "attempt")] * (outcome.attempts > 1)
    facts += ["on simulated GPUs"] * bool(run.record.simulated_gpus and run.record.gpus)
    reason = f": {outcome.reason}" if outcome.reason and outcome.outcome != "unmet" else ""
    word = (outcome.outcome, f"bold {STYLES[outcome.outcome]}")
    output.line(f"{run.name} ", word, reason, (f" ({', '.join(facts)})" if facts else "", "dim"))
    output.line((str(run.folder), "dim"))


def _where(run: Run, always: bool = False) -> str:
    if run.record.context:
        return f" --context {shlex.quote(run.record.context)}"
    return f" --cluster {run.record.cluster}" if always else ""

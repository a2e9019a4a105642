"""`devkit judge`."""

import math
from typing import Annotated

import typer

from devkit.api.judge import JudgeCommands, Judgement, MetricSummary
from devkit.cli.options import Json, command_app
from devkit.cli.render import output, runs
from devkit.cli.render.steps import Steps

app = command_app()


@app.command()
def judge(
    run_or_log: Annotated[
        str, typer.Argument(metavar="RUN_OR_LOG", help="A run's name or folder, a log file, or - for stdin.")
    ],
    expect: Annotated[
        list[str] | None,
        typer.Option(metavar="CLAIM", help="Such as 'train/loss < 1'. Give it once for each claim."),
    ] = None,
    json: Json = False,
) -> None:
    """Judge a finished run or any log, with no cluster. With no claim, list its metrics."""
    found = JudgeCommands(progress=Steps()).judge(run_or_log, expect=expect or ())
    if json:
        output.as_json(
            {
                "name": found.name,
                "passed": found.passed,
                "reason": found.reason,
                "verdicts": found.verdicts,
                "metrics": [_as_json(metric) for metric in found.metrics],
                "simulated_gpus": found.simulated_gpus,
            }
        )
    elif expect:
        _show_verdicts(found)
    else:
        _show_metrics(found)
    if not found.passed:
        raise typer.Exit(1)


def _as_json(metric: MetricSummary) -> dict[str, object]:
    """As in metrics.jsonl, NaN and infinity are text."""
    first, last = (v if math.isfinite(v) else str(float(v)) for v in (metric.first, metric.last))
    return {"name": metric.name, "count": metric.count, "first": first, "last": last, "steps": metric.steps}


def _show_verdicts(found: Judgement) -> None:
    runs.show_sparklines(found.curves)
    runs.show_verdicts(found.verdicts)
    word = ("passed", "bold green") if found.passed else ("did not pass", "bold red")
    reason = f": {found.reason}" if found.reason else ""
    output.line(
        f"{found.name} ", word, reason, (" (on simulated GPUs)" if found.simulated_gpus else "", "dim")
    )


def _show_metrics(found: Judgement) -> None:
    if not found.metrics:
        output.line(f"No metrics in {found.name}.")
        output.line(('A job can print them as JSON lines: {"step": 1, "train/loss": 0.5}', "dim"))
        return
    table = output.table("metric", "values", "steps", "first", "last")
    table.columns[0].overflow = "fold"
    for metric in found.metrics:
        name = metric.name if metric.name.isprintable() else ascii(metric.name)
        steps = f"{metric.steps[0]} to {metric.steps[1]}" if metric.steps else "in order"
        table.add_row(name, str(metric.count), steps, f"{metric.first:.4g}", f"{metric.last:.4g}")
    output.out.print(table)

import contextlib
import gc
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from devkit.api.jobs import JobCommands, RunReport
from devkit.cli.options import Json, RunName, command_app
from devkit.cli.render import output, runs
from devkit.cli.render.steps import Steps

app = command_app()


@app.command()
def report(
    name: RunName,
    file: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="The page.", show_default="report.html in the run"
        ),
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write OpenMetrics and a Grafana dashboard there.")
    ] = None,
    json: Json = False,
) -> None:
    """Sum up a run, and write one HTML page of its charts. It needs only the run's folder."""
    with _no_garbage_collection():
        found = JobCommands(progress=Steps()).report(name, output=file, export=export)
    if json:
        outcome = asdict(found.outcome) if found.outcome else {"outcome": None}
        output.as_json(
            {
                "name": found.name,
                **outcome,
                "seconds": found.seconds,
                "seconds_per_step": found.seconds_per_step,
                "missing": found.missing,
                "files": found.files,
            }
        )
    else:
        _show(found)


@contextlib.contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """A long run is millions of small objects, all of which are kept. Searching them only takes time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _show(found: RunReport) -> None:
    word = found.outcome.outcome if found.outcome else "has no verdict"
    output.line((found.name, "bold"), " ", (word, f"bold {runs.STYLES.get(word, 'yellow')}"))
    output.line((found.summary, "dim"))
    if found.outcome:
        runs.show_verdicts(found.outcome.verdicts)
    runs.show_sparklines(found.curves)
    facts = dict(found.facts)
    if found.seconds_per_step:
        phases = [f"{phase} {seconds:.3g} s" for phase, seconds in found.seconds_per_step.items()]
        facts["a step"] = ", ".join(phases)
    for label, value in facts.items():
        output.line((f"{label:<18}", "dim"), value)
    for source, error in found.failed_sources.items():
        output.line((f"Every reading of {source} failed: {error}", "yellow"))
    for sentence in found.missing:
        output.line((sentence, "yellow"))
    for path in found.files:
        output.line(str(path))

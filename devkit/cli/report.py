import contextlib
import gc
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from devkit.backends.kubernetes import collect
from devkit.cli.options import Json, RunName, command_app
from devkit.cli.render import curves, output, runs
from devkit.core import paths
from devkit.core.errors import DevkitError, UsageError
from devkit.jobs.report import evidence, samples, timeline
from devkit.jobs.report.layout import Report
from devkit.jobs.run import Run
from devkit.monitoring import page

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
    gc.disable()  # a long run is millions of small objects, all of which are kept
    run = evidence.find(name)
    _collect_if_local(run)
    told = Report(evidence.Evidence(run))
    written = [file or run.folder / "report.html"]
    write_page(told.page(), written[0])
    if export:
        with _writing("--export", export):
            written += samples.export(told.evidence.samples, export)
    if json:
        ended = told.evidence.outcome
        result = {"name": run.name, **(asdict(ended) if ended else {"outcome": None})}
        times = {"seconds": timeline.totals(told.stretches), "seconds_per_step": told.phases()}
        output.as_json(result | times | {"missing": told.evidence.missing, "files": written})
    else:
        _show(told)
        for path in written:
            output.line(str(path))


def write_page(content: page.Page, file: Path) -> None:
    with _writing("--output", file):
        if file.exists() and not file.is_file():
            raise UsageError(f"{file} is not a plain file", fix="give --output a name such as report.html")
        paths.write_atomically(file.resolve(), page.render(content).encode(errors="replace"))


@contextlib.contextmanager
def _writing(flag: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"cannot write {path}: {error.strerror}", fix=f"name another place with {flag}"
        ) from error


def _collect_if_local(run: Run) -> None:
    """A detached run may have ended unseen. A copy of a folder is left as it is."""
    if not run.outcome and run.record.cluster and run.folder == paths.runs_dir() / run.name:
        with contextlib.suppress(DevkitError):
            collect.refresh(runs.cluster_of(run, None, None).kube, run)


def _show(told: Report) -> None:
    found, ended = told.evidence, told.evidence.outcome
    word = ended.outcome if ended else "has no verdict"
    output.line((found.run.name, "bold"), " ", (word, f"bold {runs.STYLES.get(word, 'yellow')}"))
    output.line((told.summary(), "dim"))
    for verdict in ended.verdicts if ended else []:
        mark = ("✓ ", "green") if verdict["met"] else ("✗ ", "red")
        output.line(mark, verdict["expectation"], (f"  ({verdict['detail']})", "dim"))
    for name in ("train/loss", "train/reward"):
        if len(series := found.curves.get(name, {})) > 1 and any(series.values()):
            output.out.print(curves.sparkline(name, series))
    facts = told.facts()
    if phases := told.phases():
        facts["a step"] = ", ".join(f"{name} {seconds:.3g} s" for name, seconds in phases.items())
    for label, value in facts.items():
        output.line((f"{label:<18}", "dim"), value)
    for job, source in sorted(found.samples.sources.items()):
        if source.errors.total() == source.readings:
            output.line((f"Every reading of {job} failed: {next(iter(source.errors))}", "yellow"))
    for sentence in found.missing:
        output.line((sentence, "yellow"))

from dataclasses import asdict
from typing import Annotated

import typer

from devkit.api.jobs import JobCommands
from devkit.cli.options import ClusterName, ContextName, Json, RunNames, command_app
from devkit.cli.render import output, runs
from devkit.cli.render.steps import Steps
from devkit.core.errors import UsageError
from devkit.core.units import duration

app = command_app()


@app.command()
def wait(
    names: RunNames,
    timeout: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Such as 90s. After it, exit with 3, and leave them running."),
    ] = None,
    cluster: ClusterName = None,
    context: ContextName = None,
    json: Json = False,
) -> None:
    """Wait for runs to end. Exit with 0 if all have succeeded, and else with 1."""
    session = JobCommands(cluster, context=context, progress=Steps())
    ended = session.wait(*names, timeout=_seconds(timeout), on_outcome=None if json else runs.show_ending)
    if json:
        each = [{"name": name, **asdict(outcome)} for name, outcome in ended.outcomes.items()]
        output.as_json({"succeeded": ended.succeeded, "runs": each})
    if not ended.succeeded:
        raise typer.Exit(1)


def _seconds(text: str | None) -> float | None:
    try:
        return None if text is None else duration(f"{text}s" if text[-1:].isdigit() else text)
    except ValueError as error:
        raise UsageError(
            f"--timeout cannot be {text!r}", fix="write a time such as 90s, 15m or 4h"
        ) from error

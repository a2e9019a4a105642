from typing import Annotated

import typer

from devkit.api.jobs import JobCommands
from devkit.cli.options import ClusterName, ContextName, RunName, Worker, command_app
from devkit.cli.render import output, runs
from devkit.cli.render.steps import Steps

app = command_app()


@app.command()
def logs(
    name: RunName,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run ends.")] = False,
    cluster: ClusterName = None,
    context: ContextName = None,
    worker: Worker = None,
) -> None:
    """Print the output of every attempt of a run. A finished run needs its cluster only to read a claim."""
    steps = Steps()
    run = JobCommands(cluster, context=context, progress=steps).run(name)
    if follow:
        outcome = runs.print_until_ended(lambda show: run.follow(show, worker=worker))
        if not outcome:
            runs.hints(run.saved)
            raise typer.Exit(runs.DETACHED)
    else:
        log = run.logs(worker=worker)
        outcome = log.outcome
        for line in log.lines():
            output.write(line)
        output.end_passed_through()

    if not outcome:
        steps.note(f"{run.name} has not ended")
    elif outcome.reason:
        steps.note(f"{run.name} {outcome.outcome}: {outcome.reason}")
    else:
        steps.note(f"{run.name} {outcome.outcome}")

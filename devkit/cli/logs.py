from typing import Annotated

import typer

from devkit.backends.kubernetes import collect
from devkit.cli.options import ClusterName, ContextName, RunName, command_app
from devkit.cli.render import output, runs
from devkit.cli.render.steps import Steps
from devkit.core.errors import DevkitError
from devkit.jobs.logs import LogReader
from devkit.jobs.run import Run

app = command_app()


@app.command()
def logs(
    name: RunName,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run ends.")] = False,
    cluster: ClusterName = None,
    context: ContextName = None,
) -> None:
    """Print the output of every attempt of a run. It needs no cluster once the run is over."""
    run, steps = Run.find(name), Steps()
    if follow and not run.outcome:
        if not runs.follow_or_detach(runs.cluster_of(run, cluster, context), run, steps):
            runs.hints(run)
            raise typer.Exit(runs.DETACHED)
    else:
        try:
            if not run.outcome:
                collect.refresh(runs.cluster_of(run, cluster, context).kube, run)
        except DevkitError as error:
            steps.note(f"This may not be all: {error.problem}; {error.fix}")
        for line in LogReader(run).read(to_the_end=True):
            output.write(line)
    outcome = run.outcome
    reason = f": {outcome.reason}" if outcome and outcome.reason else ""
    steps.note(f"{run.name} {outcome.outcome if outcome else 'has not ended'}{reason}")

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from devkit.api.runs import RunCommands
from devkit.cli.options import ClusterName, ContextName, Json, command_app
from devkit.cli.render import output
from devkit.cli.render.steps import Steps
from devkit.core.units import counted

app = command_app()


@app.command()
def copy(
    source: Annotated[
        str,
        typer.Argument(metavar="RUN[:PATH]", help="A file or folder in the run's; checkpoints if not given."),
    ],
    destination: Annotated[Path, typer.Argument(metavar="DIR", help="Files of the same name are replaced.")],
    cluster: ClusterName = None,
    context: ContextName = None,
    json: Json = False,
) -> None:
    """Bring a run's checkpoints or other files home, also from a claim once its pods are gone."""
    run, _, path = source.partition(":")
    session = RunCommands(cluster, context=context, progress=Steps())
    copied = session.copy(run, destination, path=path or "checkpoints")
    if json:
        output.as_json(asdict(copied))
    else:
        output.line(f"Copied {counted(len(copied.files), 'file')} of {copied.name} to {destination}.")

import sys
from typing import Annotated

import typer

from devkit.api.runs import RunCommands
from devkit.cli.options import ClusterName, ContextName, RunName, command_app
from devkit.cli.render.steps import Steps
from devkit.system import programs

app = command_app()


@app.command()
def shell(
    name: RunName,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", show_default="bash")
    ] = None,
    worker: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="From 0.", show_default="where the job's command runs"),
    ] = None,
    debug: Annotated[
        bool, typer.Option("--debug", help="Attach pdb to a process at a breakpoint().")
    ] = False,
    cluster: ClusterName = None,
    context: ContextName = None,
) -> None:
    """Open a shell in a job's folder and environment, or run a command there and exit with its status."""
    session = RunCommands(cluster, context=context, progress=Steps())
    terminal = sys.stdin.isatty() and sys.stdout.isatty()
    way_in = session.shell_command(name, *(command or []), worker=worker, debug=debug, terminal=terminal)
    programs.become(way_in.argv, env=way_in.variables)

from typing import Annotated

import typer

from devkit.api.status import StatusCommands
from devkit.cli.options import ClusterName, command_app
from devkit.cli.render.steps import Steps
from devkit.system import programs

app = command_app()


@app.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
def kubectl(
    args: Annotated[list[str] | None, typer.Argument(help="Passed to kubectl as they are.")] = None,
    cluster: ClusterName = None,
) -> None:
    """Run the pinned kubectl against the cluster. devkit's own options come before kubectl's."""
    command = StatusCommands(cluster, progress=Steps()).kubectl_command(*(args or []))
    programs.become(command.argv, env=command.variables)

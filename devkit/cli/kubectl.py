from typing import Annotated

import typer

from devkit.cli.options import ClusterName, command_app
from devkit.cli.render.steps import Steps
from devkit.lifecycle.connect import running_cluster
from devkit.system import clients, programs
from devkit.system.cache import store

app = command_app()


@app.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
def kubectl(
    args: Annotated[list[str] | None, typer.Argument(help="Passed to kubectl as they are.")] = None,
    cluster: ClusterName = None,
) -> None:
    """Run the pinned kubectl against the cluster. devkit's own options come before kubectl's."""
    local = running_cluster(cluster)
    store.ensure([clients.item()], Steps())
    env = {"KUBECONFIG": local.kubeconfig, "KUBECACHEDIR": local.folder / "kubectl-cache"}
    programs.become([clients.program("kubectl"), *(args or [])], env=env)

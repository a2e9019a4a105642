import typer

from devkit.api.status import StatusCommands
from devkit.cli.options import ClusterName, ContextName, Json, command_app
from devkit.cli.render import output
from devkit.cli.render.health import show
from devkit.core.errors import DevkitError

app = command_app()

_NO_CLUSTER: dict[str, object] = {
    "ready": False,
    "provider": None,
    "gpus": 0,
    "simulated_gpus": False,
    "components": [],
}


@app.command()
def status(cluster: ClusterName = None, context: ContextName = None, json: Json = False) -> None:
    """Show whether each component is ready. Exits 3 if the cluster is not."""
    try:
        found = StatusCommands(cluster, context=context).status()
    except DevkitError as error:
        if json:
            cause = {"problem": error.problem, "fix": error.fix}
            output.as_json({**_NO_CLUSTER, **cause, **output.error_keys(error)})
        raise
    show(found, json=json)
    if not found.ready:
        raise typer.Exit(DevkitError.exit_code)

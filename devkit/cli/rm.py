from dataclasses import asdict

from devkit.api.runs import RunCommands
from devkit.cli.options import ClusterName, ContextName, Json, RunNames, command_app
from devkit.cli.render import output
from devkit.cli.render.steps import Steps

app = command_app()


@app.command()
def rm(names: RunNames, cluster: ClusterName = None, context: ContextName = None, json: Json = False) -> None:
    """Delete finished runs, with their logs and checkpoints. If one has not ended, none is deleted."""
    result = RunCommands(cluster, context=context, progress=Steps()).rm(*names)
    if json:
        output.as_json(asdict(result))
    else:
        output.line(f"Deleted {', '.join(result.removed)}.")

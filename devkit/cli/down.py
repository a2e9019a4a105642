from dataclasses import asdict

from devkit.api.clusters import ClusterCommands
from devkit.cli.options import ClusterName, Json, command_app
from devkit.cli.render import output
from devkit.cli.render.steps import Steps

app = command_app()


@app.command()
def down(cluster: ClusterName = None, json: Json = False) -> None:
    """Remove a local cluster and everything in it. Runs and the tool cache stay."""
    result = ClusterCommands(cluster, progress=Steps()).down()
    if json:
        output.as_json(asdict(result))
    elif result.removed:
        output.line(f"The cluster {result.cluster} is gone.")
    else:
        output.line(f"There is no cluster named {result.cluster}.")

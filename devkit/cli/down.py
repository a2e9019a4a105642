from devkit.cli.options import ClusterName, Json, command_app
from devkit.cli.render import output
from devkit.cli.render.steps import Steps
from devkit.core import settings
from devkit.lifecycle import up as lifecycle

app = command_app()


@app.command()
def down(cluster: ClusterName = None, json: Json = False) -> None:
    """Remove a local cluster and everything in it. Runs and the tool cache stay."""
    name = settings.load(cluster=cluster).cluster
    removed = lifecycle.down(name, Steps())
    if json:
        output.as_json({"cluster": name, "removed": removed})
    else:
        output.line(f"The cluster {name} is gone." if removed else f"There is no cluster named {name}.")

from devkit.api.status import StatusCommands
from devkit.cli.options import ClusterName, command_app
from devkit.cli.render import output

app = command_app()


@app.command()
def kubeconfig(cluster: ClusterName = None) -> None:
    """Print the path of the cluster's kubeconfig, as in: export KUBECONFIG="$(devkit kubeconfig)"."""
    output.line(str(StatusCommands(cluster).kubeconfig().path))

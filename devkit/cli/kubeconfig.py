from devkit.cli.options import ClusterName, command_app
from devkit.cli.render import output
from devkit.lifecycle.connect import running_cluster

app = command_app()


@app.command()
def kubeconfig(cluster: ClusterName = None) -> None:
    """Print the path of the cluster's kubeconfig, as in: export KUBECONFIG="$(devkit kubeconfig)"."""
    output.line(str(running_cluster(cluster).kubeconfig))

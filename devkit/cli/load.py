from dataclasses import asdict
from typing import Annotated

import typer

from devkit.cli.options import ClusterName, Json, command_app
from devkit.cli.render import output
from devkit.cli.render.steps import Steps
from devkit.lifecycle import images
from devkit.lifecycle.connect import running_cluster

app = command_app()


@app.command()
def load(
    image: Annotated[
        str,
        typer.Argument(
            metavar="IMAGE_OR_ARCHIVE",
            help="A file from `docker save`, or a name: Docker's image, or else the registry's.",
        ),
    ],
    cluster: ClusterName = None,
    json: Json = False,
) -> None:
    """Put an image on a local cluster, for `submit --image` or any pod that names it."""
    loaded = images.load(running_cluster(cluster), image, Steps())
    if json:
        output.as_json(asdict(loaded))
        return
    for name in loaded.images:
        output.line(f"The cluster {loaded.cluster} has {name}.")

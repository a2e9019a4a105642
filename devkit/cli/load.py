from dataclasses import asdict
from typing import Annotated

import typer

from devkit.api.clusters import ClusterCommands
from devkit.cli.options import ClusterName, Json, command_app
from devkit.cli.render import output
from devkit.cli.render.steps import Steps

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
    loaded = ClusterCommands(cluster, progress=Steps()).load(image)
    if json:
        output.as_json(asdict(loaded))
        return
    for name in loaded.images:
        output.line(f"The cluster {loaded.cluster} has {name}.")

import time
from dataclasses import asdict
from typing import Annotated

import typer

from devkit.api.clusters import ClusterCommands
from devkit.cli.options import Json, command_app
from devkit.cli.render import output
from devkit.core.units import show_bytes
from devkit.lifecycle.images import ImageEntry

app = command_app()


@app.command()
def images(
    remove: Annotated[
        list[str] | None,
        typer.Option(metavar="IMAGE", help="Remove this image. Repeatable."),
    ] = None,
    json: Json = False,
) -> None:
    """List the images that embedded clusters have pulled or loaded. They stay in the cache after `down`."""
    result = ClusterCommands().images(remove=remove or [])
    if json:
        output.as_json(asdict(result))
    elif result.removed:
        for name in result.removed:
            output.line(f"Removed {name}.")
    else:
        _show(result.images)


def _show(cached: list[ImageEntry]) -> None:
    if not cached:
        output.line("The cache has no images. `devkit load` and `devkit submit --image` add them.")
        return
    table = output.table("IMAGE", "SIZE", "ADDED", "HOW", "")
    for image in cached:
        added = time.strftime("%F %H:%M", time.localtime(image.added))
        how = "pulled" if image.digest else "loaded"
        table.add_row(image.name, show_bytes(image.size), added, how, "in use" if image.in_use else "")
    output.out.print(table)

import time
from dataclasses import asdict
from typing import Annotated

import typer

from devkit.cli.options import Json, command_app
from devkit.cli.render import output
from devkit.core.units import show_bytes
from devkit.lifecycle import images as lifecycle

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
    removed = lifecycle.remove(remove or [])
    if json:
        kept = [asdict(image) for image in lifecycle.cached()]
        output.as_json({"images": kept, "removed": [image.name for image in removed]})
    elif removed:
        for image in removed:
            output.line(f"Removed {image.name}.")
    else:
        _show(lifecycle.cached())


def _show(cached: list[lifecycle.ImageEntry]) -> None:
    if not cached:
        output.line("The cache has no images. `devkit load` and `devkit submit --image` add them.")
        return
    table = output.table("IMAGE", "SIZE", "ADDED", "HOW", "")
    for image in cached:
        added = time.strftime("%F %H:%M", time.localtime(image.added))
        how = "pulled" if image.digest else "loaded"
        table.add_row(image.name, show_bytes(image.size), added, how, "in use" if image.in_use else "")
    output.out.print(table)

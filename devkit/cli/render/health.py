"""A cluster's status, as `up` and `status` show it."""

from dataclasses import asdict

from rich.text import Text

from devkit.cli.render import output
from devkit.core.units import counted
from devkit.lifecycle.status import Status


def show(found: Status, *, json: bool, brief: bool = False) -> None:
    """`brief` leaves out the table of components."""
    if json:
        output.as_json(asdict(found))
        return
    gpus = counted(found.gpus, "simulated GPU" if found.simulated_gpus else "GPU")
    verdict = ("ready", "bold green") if found.ready else ("not ready", "bold red")
    output.line(f"The cluster {found.cluster} is ", verdict, f": {found.provider}, {gpus}.")
    if not brief:
        table = output.table("", "", "", "")
        for component in found.components:
            mark = Text("✓", "green") if component.ready else Text("✗", "red")
            table.add_row(mark, component.name, Text(component.version, "dim"), component.detail)
        output.out.print(table)
    for note in found.notes:
        output.line(("· ", "yellow"), note)

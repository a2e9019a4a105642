from dataclasses import asdict

import typer
from rich.text import Text

from devkit.cli.options import ClusterName, ContextName, Json, command_app
from devkit.cli.render import output
from devkit.core.errors import DevkitError
from devkit.core.units import counted
from devkit.lifecycle import status as lifecycle
from devkit.lifecycle.connect import connect

app = command_app()


@app.command()
def status(cluster: ClusterName = None, context: ContextName = None, json: Json = False) -> None:
    """Show whether each component is ready. Exits 3 if the cluster is not."""
    try:
        found = lifecycle.status(connect(cluster, context))
    except DevkitError as error:
        if json:
            nothing = {"ready": False, "provider": None, "gpus": 0, "simulated_gpus": False}
            output.as_json({**nothing, "components": [], "problem": error.problem, "fix": error.fix})
        raise
    show(found, json=json)
    if not found.ready:
        raise typer.Exit(DevkitError.exit_code)


def show(found: lifecycle.Status, *, json: bool, brief: bool = False) -> None:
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

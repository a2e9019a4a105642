import time
from dataclasses import asdict

from rich.text import Text

from devkit.backends.kubernetes.listing import entries
from devkit.cli.options import ClusterName, ContextName, Json, command_app
from devkit.cli.render import output
from devkit.cli.render.runs import STYLES
from devkit.core.units import show_seconds
from devkit.lifecycle.connect import NoCluster, connect

app = command_app()


@app.command()
def jobs(cluster: ClusterName = None, context: ContextName = None, json: Json = False) -> None:
    """List live and past runs, oldest first. Past runs need no cluster."""
    try:
        target = connect(cluster, context)
    except NoCluster:
        target = None
    found = entries(target)
    if json:
        output.as_json({"jobs": list(map(asdict, found))})
    elif not found:
        output.line("No runs yet. Try: devkit submit --queue team-a --preset sft")
    else:
        table = output.table("NAME", "QUEUE", "GPUS", "STATE", "ATTEMPTS", "AGE", "")
        for entry in found:
            table.add_row(
                entry.name,
                entry.queue,
                "" if entry.gpus is None else f"{entry.gpus:g}",
                Text(entry.state, STYLES.get(entry.state, "")),
                "" if entry.attempts is None else str(entry.attempts),
                show_seconds(max(time.time() - entry.created, 0)),
                Text(entry.reason, "dim"),
            )
        output.out.print(table)

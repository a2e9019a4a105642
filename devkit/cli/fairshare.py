"""`devkit fairshare`."""

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from devkit.cli.options import ClusterName, ContextName, Json, command_app
from devkit.cli.render import output, views
from devkit.cli.render.grid import FULL, HALF, Cell, bar, grid, plain
from devkit.cli.render.views import View, Watch
from devkit.clusters.cluster import Cluster
from devkit.core.diagnosis import some
from devkit.core.units import counted
from devkit.lifecycle.connect import connect
from devkit.queues.nodes import total
from devkit.queues.snapshot import Snapshot

app = command_app()

_COLUMNS = {
    "quota": "QUOTA",
    "limit": "LIMIT",
    "weight": "WEIGHT",
    "priority": "PRIO",
    "requested": "WANTS",
    "allocated": "HOLDS",
    "fair_share": "SHARE",
}
_WITHIN, _BORROWED, _OWED = (FULL, "green"), (HALF, "yellow"), ("!", "red")


@app.command()
def fairshare(
    watch: Watch = False, cluster: ClusterName = None, context: ContextName = None, as_json: Json = False
) -> None:
    """Show the GPUs that each queue wants, holds and is owed, and who borrows or starves."""
    target = connect(cluster, context)
    views.show(target, lambda snapshot: _view(target, snapshot, as_json), watch=watch, as_json=as_json)


def _view(cluster: Cluster, snapshot: Snapshot, as_json: bool) -> View:
    queues = [entry for pool in snapshot.pools() for entry in entries(snapshot.in_pool(pool))]
    gpus = plain(total(snapshot.capacity.values()).gpu)
    dropped = sorted(snapshot.tree.keys() - {entry["name"] for entry in queues})
    if as_json:
        return {"gpus": gpus, **views.facts(cluster, snapshot), "queues": queues, "dropped": dropped}

    def table(width: int) -> Text:
        rows = [_row(entry, gpus, width) for entry in queues]
        return grid(["QUEUE", *_COLUMNS.values(), "", ""], rows, "<>>>>>>><<")

    spare = output.out.width - max(map(len, table(0).plain.splitlines()))
    key = [(_WITHIN, "within quota"), (_BORROWED, "borrowed"), (_OWED, "owed")]
    lines = [
        table(min(max(spare, 8), 20)),
        Text.assemble(
            (f"Of {counted(gpus, 'GPU')}:", "dim"),
            *(Text.assemble("  ", mark, (f" {meaning}", "dim")) for mark, meaning in key),
        ),
    ]
    if dropped:
        lines.append(Text(f"KAI ignores {some(dropped)}: a parent is missing, or in another pool.", "red"))
    return Text("\n").join([*lines, *views.caveats(cluster, snapshot)])


def entries(snapshot: Snapshot) -> Iterator[dict[str, Any]]:
    for depth, queue in snapshot.tree.walk():
        budget, usage = queue.budgets["gpu"], snapshot.usage[queue.name]
        amounts = {
            "quota": budget.quota,
            "limit": budget.limit,
            "weight": budget.weight,
            "priority": queue.priority,
            "requested": usage.requested.gpu,
            "allocated": usage.allocated.gpu,
            "fair_share": usage.fair.gpu,
            "borrowed": max(usage.allocated.gpu - budget.quota, 0),
            "starved": max(usage.fair.gpu - usage.allocated.gpu, 0),
        }
        place = {"name": queue.name, "parent": queue.parent, "depth": depth, "pool": queue.pool or None}
        yield place | {key: plain(amount) for key, amount in amounts.items()}


def _row(entry: dict[str, Any], gpus: float, width: int) -> list[Cell]:
    borrowed, starved = entry["borrowed"], entry["starved"]
    numbers = ["-" if key in ("quota", "limit") and entry[key] == -1 else str(entry[key]) for key in _COLUMNS]
    parts = (entry["allocated"] - borrowed, *_WITHIN), (borrowed, *_BORROWED), (starved, *_OWED)
    remarks = [Text(f"borrows {borrowed:g}", "yellow")] if borrowed else []
    if starved:
        remarks.append(Text(f"starved of {starved:g}", "red"))
    if entry["pool"] and not entry["depth"]:
        remarks.append(Text(f"pool {entry['pool']}", "dim"))
    return [
        "  " * entry["depth"] + entry["name"],
        *numbers,
        bar(gpus, width, *parts),
        Text(", ").join(remarks),
    ]

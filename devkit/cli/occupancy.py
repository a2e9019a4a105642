"""`devkit occupancy`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated, Any

import typer
from rich.text import Text

from devkit.cli.options import ClusterName, ContextName, Json, command_app
from devkit.cli.render import views
from devkit.cli.render.grid import FULL, Cell, bar, grid, plain
from devkit.cli.render.views import Watch
from devkit.clusters.cluster import Cluster
from devkit.core.diagnosis import some
from devkit.core.units import GIB, counted
from devkit.lifecycle.connect import connect
from devkit.queues.nodes import REAL_JOB, REHEARSAL_JOB, Amounts, total
from devkit.queues.occupancy import Fit, Holder, NodeUse, by_node, by_queue, largest_gangs
from devkit.queues.snapshot import Snapshot

app = command_app()

_MOST_NODES = 40
_HEADERS = ["GPUS", "", "CPUS", "", "MEMORY GiB", "", "HELD BY"]
_ALIGN = "<><><><<"


@app.command()
def occupancy(
    every_node: Annotated[
        bool, typer.Option("--all", help=f"List every node, not only the {_MOST_NODES} with most free GPUs.")
    ] = False,
    watch: Watch = False,
    cluster: ClusterName = None,
    context: ContextName = None,
    as_json: Json = False,
) -> None:
    """Show the GPUs, CPUs and memory in use by node and by queue, and the largest gang that fits now."""
    target = connect(cluster, context)
    views.show(
        target,
        lambda snapshot: _result(target, snapshot) if as_json else _text(target, snapshot, every_node),
        watch=watch,
        as_json=as_json,
    )


def _result(cluster: Cluster, snapshot: Snapshot) -> dict[str, Any]:
    def amounts(of: Amounts) -> dict[str, float]:
        return {"gpus": plain(of.gpu), "cpus": plain(of.cpu / 1000), "memory": round(of.memory * 1e6)}

    def holdings(holders: Sequence[Holder]) -> dict[str, Any]:
        return {
            "used": amounts(total(holder.held for holder in holders)),
            "holders": [{"name": h.name, "queue": h.queue, **amounts(h.held)} for h in holders],
        }

    return {
        **views.facts(cluster, snapshot),
        "fits": list(map(asdict, largest_gangs(snapshot, REAL_JOB))),
        "fits_on_kwok": list(map(asdict, largest_gangs(snapshot, REHEARSAL_JOB))),
        "queues": [{"name": name, **holdings(holders)} for name, holders in by_queue(snapshot).items()],
        "nodes": [
            {"name": use.node.name, "ready": use.node.ready, "kwok": use.node.fake}
            | {"allocatable": amounts(use.node.size), **holdings(use.holders)}
            for use in by_node(snapshot)
        ],
    }


def _text(cluster: Cluster, snapshot: Snapshot, every_node: bool) -> Text:
    uses = by_node(snapshot)
    whole, used = total(use.node.size for use in uses), total(use.used for use in uses)
    lines = [
        Text(
            f"{plain(used.gpu)} of {counted(whole.gpu, 'GPU')} in use, on {counted(len(uses), 'node')}.",
            "bold",
        ),
        _fits("The largest gang that fits now", largest_gangs(snapshot, REAL_JOB)),
    ]
    if any(node.fake for node in snapshot.nodes):
        lines.append(_fits("On the kwok nodes", largest_gangs(snapshot, REHEARSAL_JOB)))
    lines += views.caveats(cluster, snapshot)

    queues = by_queue(snapshot)
    if outside := [holder for use in uses for holder in use.holders if not holder.queue and any(holder.held)]:
        queues["(no queue)"] = sorted(outside, key=lambda holder: holder.held, reverse=True)
    if queues:
        rows = [_row(name, holders, whole) for name, holders in queues.items()]
        lines += [Text(), grid(["QUEUE", *_HEADERS], rows, _ALIGN)]

    hidden = 0 if every_node else max(len(uses) - _MOST_NODES, 0)
    if hidden:
        uses = sorted(uses, key=lambda use: use.used.gpu - use.node.size.gpu)[:_MOST_NODES]
    rows = [_row(_label(use), use.holders, use.node.size) for use in uses]
    lines += [Text(), grid(["NODE", *_HEADERS], rows, _ALIGN)]
    if hidden:
        lines.append(Text(f"--all adds {counted(hidden, 'node')} with no more free GPUs than these.", "dim"))
    return Text("\n").join(lines)


def _fits(lead: str, fits: list[Fit]) -> Text:
    shapes = [f"{counted(fit.pods, 'pod')} of {counted(fit.gpus_per_pod, 'GPU')}" for fit in fits]
    return Text(f"{lead}: {', or '.join(shapes) or 'none with a GPU'}.")


def _label(use: NodeUse) -> Text:
    state = " (unavailable)" if not use.node.ready else " (kwok)" if use.node.fake else ""
    return Text.assemble(use.node.name, (state, "dim" if use.node.ready else "red"))


def _row(name: Cell, holders: Sequence[Holder], size: Amounts) -> list[Cell]:
    used = total(holder.held for holder in holders)
    cells = [name]
    for amount, whole, unit in zip(used, size, (1, 1000, GIB / 1e6), strict=True):
        numbers = "/".join(str(plain(round(n / unit, 2 if n < 10 * unit else 0))) for n in (amount, whole))
        cells += [numbers, bar(whole, 8, (amount, FULL, "cyan"))]
    names = [f"{h.name} ({plain(h.held.gpu)})" if h.held.gpu else h.name for h in holders]
    return [*cells, some(names, most=2) if names else ""]

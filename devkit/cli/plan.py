"""`devkit plan`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.text import Text

from devkit.cli.options import ClusterName, ContextName, Json, command_app
from devkit.cli.render import output
from devkit.cli.render.grid import Cell, grid, plain
from devkit.core.errors import UsageError
from devkit.core.manifests import read_manifests
from devkit.core.units import counted
from devkit.lint import queue_tree
from devkit.queues import plans
from devkit.queues.gangs import DEFAULT_CLASS
from devkit.queues.plans import Row
from devkit.queues.tree import QueueTree

app = command_app()

_TREE, _JOB = "A queue tree, with no cluster", "One more job, on a live cluster"


@app.command(context_settings={"allow_extra_args": True})
def plan(
    line: typer.Context,
    gpus: Annotated[
        int, typer.Option(metavar="N", min=0, max=10**6, help="The cluster's GPUs; with --queue, the job's.")
    ],
    file: Annotated[
        Path | None,
        typer.Argument(metavar="FILE", help="Queue manifests: a file, a folder, or - for stdin."),
    ] = None,
    demand: Annotated[
        list[str] | None,
        typer.Option(
            metavar="QUEUE=N...",
            help="The GPUs that a queue's running and waiting jobs want. Queues left out are idle.",
            show_default="every queue wants all",
            rich_help_panel=_TREE,
        ),
    ] = None,
    against: Annotated[
        Path | None,
        typer.Option(metavar="OLD_FILE", help="Show who gains and loses against it.", rich_help_panel=_TREE),
    ] = None,
    queue: Annotated[
        str | None, typer.Option(metavar="NAME", help="The job's queue.", rich_help_panel=_JOB)
    ] = None,
    pods: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="The pods that share its GPUs.",
            show_default="fewest",
            rich_help_panel=_JOB,
        ),
    ] = None,
    priority: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="Its priority.", show_default=DEFAULT_CLASS, rich_help_panel=_JOB),
    ] = None,
    kwok: Annotated[
        bool, typer.Option("--kwok", help="It is for the kwok nodes.", rich_help_panel=_JOB)
    ] = False,
    cluster: ClusterName = None,
    context: ContextName = None,
    as_json: Json = False,
) -> None:
    """Predict the fair shares of the queues in FILE, or whether a job in --queue would start now."""
    if file and queue is None:
        _refuse("FILE", pods=pods, priority=priority, kwok=kwok, cluster=cluster, context=context)
        _plan_tree(file, gpus, [*(demand or []), *line.args], against, as_json)
    elif queue is not None and not file:
        from devkit.cli.render.outlook import outlook
        from devkit.lifecycle.connect import connect

        _refuse("--queue", demand=demand, against=against)
        outlook(
            connect(cluster, context),
            queue,
            gpus,
            pods,
            priority or DEFAULT_CLASS,
            kwok=kwok,
            as_json=as_json,
        )
    else:
        fix = "pass FILE for a tree's fair shares, or --queue for a job on the live cluster"
        raise UsageError("plan takes either FILE or --queue", fix=fix)


def _refuse(mode: str, **options: object) -> None:
    for name, value in options.items():
        if value:
            raise UsageError(f"--{name} has no meaning with {mode}", fix="drop it; see `devkit plan --help`")


def _plan_tree(file: Path, gpus: int, demand: list[str], against: Path | None, as_json: bool) -> None:
    trees = [_read_tree(path) for path in (file, against) if path]
    wanted = plans.parse_demand(demand, *trees)
    supposed = wanted or {name: gpus for tree in trees for name in tree.leaves()}
    rows = plans.plan(trees[0], gpus, supposed)
    before = plans.plan(trees[1], gpus, supposed) if against else None
    removed = [row for name, row in (before or {}).items() if name not in rows]

    if as_json:
        result: dict[str, Any] = {"gpus": gpus, "queues": [_entry(row, before) for row in rows.values()]}
        if before:
            result["removed"] = [
                {"name": r.queue.name, "old_fair_share": plain(r.fair_share)} for r in removed
            ]
        output.as_json(result)
        return
    _print_table(rows, before)
    for row in removed:
        output.line(f"{row.queue.name} is removed, and loses {counted(row.fair_share, 'GPU')}.")
    if not wanted:
        output.line(("With no --demand, every queue is taken to want all the GPUs.", "dim"))
    promised = round(sum(rows[name].fair_share for name in trees[0].leaves()), 9)
    if promised > gpus:
        message = f"the shares add up to {counted(promised, 'GPU')} of {gpus}: the quotas are oversubscribed"
        output.line(("warning: ", "bold yellow"), message, console=output.err)


def _read_tree(path: Path) -> QueueTree:
    tree = queue_tree(read_manifests([path]))
    if not tree:
        raise UsageError(f"{path} holds no KAI Queue", fix="pass the manifests of a queue tree")
    return tree


def _entry(row: Row, before: dict[str, Row] | None) -> dict[str, Any]:
    budget = row.queue.budgets["gpu"]
    entry = {
        "name": row.queue.name,
        "parent": row.queue.parent,
        "quota": plain(budget.quota),
        "limit": plain(budget.limit),
        "weight": plain(budget.weight),
        "priority": row.queue.priority,
        "requested": plain(row.requested),
        "fair_share": plain(row.fair_share),
    }
    if before:
        old = before[row.queue.name].fair_share if row.queue.name in before else 0
        entry |= {"old_fair_share": plain(old), "change": plain(round(row.fair_share - old, 9))}
    return entry


def _print_table(rows: dict[str, Row], before: dict[str, Row] | None) -> None:
    columns = ["quota", "limit", "weight", "priority", "requested", "fair_share"]
    headers = [*(column.upper().replace("_", " ") for column in columns), *(["BEFORE"] if before else [])]
    lines: list[list[Cell]] = []
    for row in rows.values():
        entry = _entry(row, before)
        entry |= {bound: "unlimited" for bound in ("quota", "limit") if entry[bound] == -1}
        cells = [str(entry[column]) for column in [*columns, *(["old_fair_share"] if before else [])]]
        remark = _remark(row, entry.get("change"))
        colour = {"gains": "green", "loses": "red"}.get(remark.partition(" ")[0], "dim")
        lines.append(["  " * row.depth + row.queue.name, *cells, Text(remark, colour)])
    output.out.print(grid(["QUEUE", *headers, ""], lines, f"<{'>' * len(headers)}<"), soft_wrap=True)


def _remark(row: Row, change: float | None) -> str:
    if change is not None:
        return f"{'gains' if change > 0 else 'loses'} {abs(change):g}" if change else ""
    budget = row.queue.budgets["gpu"]
    remarks = []
    if row.fair_share > budget.quota:
        remarks.append(f"borrows {row.fair_share - budget.quota:g}")
    if row.requested > row.fair_share:
        at_limit = " at its limit" if row.fair_share >= budget.limit else ""
        remarks.append(f"{row.requested - row.fair_share:g} short{at_limit}")
    return ", ".join(remarks)

"""`devkit plan`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from devkit.cli import output
from devkit.cli.options import Json, command_app
from devkit.core.errors import UsageError
from devkit.core.manifests import read_manifests
from devkit.core.units import counted
from devkit.model import plans
from devkit.model.lint import queue_tree
from devkit.model.plans import Row
from devkit.model.queues import UNLIMITED, QueueTree

app = command_app()


@app.command(context_settings={"allow_extra_args": True})
def plan(
    context: typer.Context,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Queue manifests: a file, a folder, or - for stdin.")
    ],
    gpus: Annotated[int, typer.Option(metavar="N", min=0, max=10**6, help="The GPUs in the cluster.")],
    demand: Annotated[
        list[str] | None,
        typer.Option(
            metavar="QUEUE=N...",
            help="The GPUs that a queue's running and waiting jobs want. Queues left out are idle.",
            show_default="every queue wants all",
        ),
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="OLD_FILE", help="Show who gains and loses against this tree.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Predict each queue's fair share of the GPUs, as KAI would compute it."""
    trees = [_read_tree(path) for path in (file, against) if path]
    wanted = plans.parse_demand([*(demand or []), *context.args], *trees)
    supposed = wanted or {name: gpus for tree in trees for name in tree.leaves()}
    rows = plans.plan(trees[0], gpus, supposed)
    before = plans.plan(trees[1], gpus, supposed) if against else None
    removed = [row for name, row in (before or {}).items() if name not in rows]

    if as_json:
        result: dict[str, Any] = {"gpus": gpus, "queues": [_entry(row, before) for row in rows.values()]}
        if before:
            result["removed"] = [
                {"name": r.queue.name, "old_fair_share": _plain(r.fair_share)} for r in removed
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
        "quota": _plain(budget.quota),
        "limit": _plain(budget.limit),
        "weight": _plain(budget.weight),
        "priority": row.queue.priority,
        "requested": _plain(row.requested),
        "fair_share": _plain(row.fair_share),
    }
    if before:
        old = before[row.queue.name].fair_share if row.queue.name in before else 0
        entry |= {"old_fair_share": _plain(old), "change": _plain(round(row.fair_share - old, 9))}
    return entry


def _plain(amount: float) -> float:
    """An amount as a manifest would have it."""
    return -1 if amount == UNLIMITED else amount if amount % 1 else int(amount)


def _print_table(rows: dict[str, Row], before: dict[str, Row] | None) -> None:
    """Padded by hand: a rich table takes a millisecond a row, and folds long names."""
    columns = ["quota", "limit", "weight", "priority", "requested", "fair_share"]
    lines = [
        (
            ["QUEUE", *(c.upper().replace("_", " ") for c in columns), *(["BEFORE"] if before else [])],
            "",
            "dim",
        )
    ]
    for row in rows.values():
        entry = _entry(row, before)
        entry |= {bound: "unlimited" for bound in ("quota", "limit") if entry[bound] == -1}
        cells = [str(entry[column]) for column in [*columns, *(["old_fair_share"] if before else [])]]
        lines.append((["  " * row.depth + row.queue.name, *cells], _remark(row, entry.get("change")), ""))
    widths = [max(map(len, column)) for column in zip(*(cells for cells, _, _ in lines), strict=True)]
    parts: list[str | tuple[str, str]] = []
    for (name, *cells), remark, style in lines:
        padded = [
            name.ljust(widths[0]),
            *(c.rjust(width) for c, width in zip(cells, widths[1:], strict=True)),
        ]
        colour = {"gains": "green", "loses": "red"}.get(remark.partition(" ")[0], "dim")
        parts += [("  ".join(padded), style), (f"  {remark}" if remark else "", colour), "\n"]
    output.line(*parts[:-1])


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

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from devkit.cli.options import Json, QueuesFile, Yes, command_app
from devkit.cli.render import output
from devkit.cli.render.steps import Steps
from devkit.core import settings
from devkit.core.errors import UsageError
from devkit.core.units import counted
from devkit.lifecycle import apply as lifecycle

app = command_app()

_MARKS = {"add": ("+", "green"), "change": ("~", "yellow"), "adopt": ("!", "magenta"), "remove": ("-", "red")}


@app.command()
def apply(
    env: Annotated[str, typer.Option(metavar="NAME", help="An environment: prod, kind or embedded.")],
    context: Annotated[str, typer.Option(metavar="NAME", help="The cluster: a context in KUBECONFIG.")],
    queues: QueuesFile = None,
    values: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Your own state values. Repeatable.")
    ] = None,
    image: Annotated[
        str | None, typer.Option(metavar="NAME", help="The workload image, for jobs that name none.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="RELEASE", help="Just this release, whoever installed it. Repeatable."),
    ] = None,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Take over queues and other objects that someone else made.")
    ] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove devkit's idle queues that --queues leaves out.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the changes, and stop.")] = False,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Show what the stack would add, change and remove on an existing cluster, ask, and then do it."""
    if image and only and lifecycle.BASE not in only:
        raise UsageError(f"the image is stored with {lifecycle.BASE}", fix=f"add --only {lifecycle.BASE}")
    chosen = settings.load(image=image)
    request = lifecycle.Request(
        env, context, only or (), values or (), queues, chosen.image, adopt, prune, chosen.mirror
    )
    progress = Steps()
    with lifecycle.planned(request, progress) as plan:
        _show(plan, output.err if json else output.out)
        wanted = not (plan.refusals or plan.empty or dry_run)
        agreed = wanted and (yes or output.agrees(f"Apply this to {context}?"))
        saved = lifecycle.carry_out(plan, progress) if agreed else None
    if json:
        output.as_json({**_summary(plan), "applied": agreed, "previous_queues": saved})
    if plan.refusals:
        for refusal in plan.refusals[:-1]:
            output.problem(refusal)
        raise plan.refusals[-1]
    if not json:
        verdict = "Applied." if agreed else "Nothing to change." if plan.empty else "Nothing was changed."
        output.line((verdict, "bold"))
    if wanted and not agreed:
        raise typer.Exit(1)


def _show(plan: lifecycle.Plan, console: Console) -> None:
    def line(*parts: str | tuple[str, str]) -> None:
        output.line(*parts, console=console)

    for step in plan.steps:
        title = f"{step.release.name} {step.release.version}".strip()
        line((title, "bold"), f": {step.action}", (f" ({step.reason})" if step.reason else "", "dim"))
        for change in step.changes:
            mark, colour = _MARKS[change.action]
            line((f"  {mark} {change.action} ", colour), f"{change.kind} {change.name}")
            for detail in change.details:
                line(f"      {detail}")
    if plan.image:
        line(("workload image", "bold"), f": {plan.cluster.profile.image or '(unset)'} → {plan.image}")
    if not plan.queues:
        return
    if plan.queues.left_over:
        line(
            ("· ", "yellow"), f"Not in the file, and kept without --prune: {', '.join(plan.queues.left_over)}"
        )
    if plan.queues.exposed:
        line(("Running jobs that become reclaimable, once past their minimum runtime:", "bold red"))
    for exposed in plan.queues.exposed:
        when = "now" if exposed.contested else "when another queue asks"
        line(f"  {exposed.job} ({counted(exposed.gpus, 'GPU')}), {when}: {exposed.reason}")


def _summary(plan: lifecycle.Plan) -> dict[str, Any]:
    return {
        "environment": plan.request.environment,
        "context": plan.request.context,
        "releases": [
            {
                "name": step.release.name,
                "action": step.action,
                "reason": step.reason,
                "changes": list(map(asdict, step.changes)),
            }
            for step in plan.steps
        ],
        "image": plan.image,
        "reclaimable": list(map(asdict, plan.queues.exposed)) if plan.queues else [],
        "kept_queues": plan.queues.left_over if plan.queues else [],
        "refusals": [{"problem": refusal.problem, "fix": refusal.fix} for refusal in plan.refusals],
    }

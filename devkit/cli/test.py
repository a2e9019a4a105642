import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.padding import Padding

from devkit.checks import environment, suite, verdicts
from devkit.checks import junit as junit_xml
from devkit.checks.sandbox import CannotRun, idle_node
from devkit.cli.options import ClusterName, ContextName, Json, Yes, command_app
from devkit.cli.render import curves, output
from devkit.cli.render.steps import Steps
from devkit.clusters.cluster import Cluster
from devkit.core import paths
from devkit.core.errors import UsageError
from devkit.core.objects import allocatable, name_of
from devkit.core.units import counted, show_seconds
from devkit.lifecycle.connect import connect, with_chosen_image
from devkit.system.api import Forbidden

app = command_app()


@app.command()
def test(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CHECK...]", help=f"Any of: {', '.join(suite.CHECKS)}.", show_default="all"),
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    cluster: ClusterName = None,
    context: ContextName = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Prove that the cluster does what it should. Each check has a control, and evicts no one's work."""
    checks = suite.choose(names or [])
    if context is not None and not names:
        raise UsageError(
            "on someone else's cluster, name the checks", fix="for example: devkit test gang fairshare"
        )
    if junit and (junit.is_dir() or not os.access(paths.nearest_existing(junit.absolute().parent), os.W_OK)):
        raise UsageError(f"cannot write {junit}", fix="give --junit a file in a folder of your own")
    target = connect(cluster, context)
    target = replace(target, profile=with_chosen_image(target.profile))
    node = None if target.local else _agree_on_a_node(target, checks, yes)

    results = []
    for result in suite.run(target, checks, Steps(), node=node):
        results.append(result)
        if not json:
            _show(result)
    passed = sum(result.passed for result in results)
    ran_on = environment.read(target, results)
    summary = verdicts.summarize(results, ran_on)
    saved = _save(summary)
    if junit:
        paths.write_atomically(junit, junit_xml.render(results, ran_on))
    if json:
        output.as_json(summary | {"file": saved})
    else:
        tier = (
            "simulated GPUs: scheduling is real, and training runs on the CPU"
            if target.profile.simulated_gpus
            else "real GPUs"
        )
        style = "bold green" if passed == len(results) else "bold red"
        output.line((f"{passed} of {counted(len(results), 'check')} passed", style), f", on {tier}.")
        if saved:
            output.line((f"The verdicts, with the versions and hardware: {saved}", "dim"))
    if passed < len(results):
        raise typer.Exit(1)


def _save(summary: dict[str, Any]) -> Path | None:
    """A home that cannot be written to must not cost the verdicts."""
    try:
        return verdicts.save(summary)
    except OSError as error:
        Steps().note(f"The verdicts were not saved in {paths.home()}: {error.strerror}")
        return None


def _agree_on_a_node(cluster: Cluster, checks: dict[str, suite.Check], yes: bool) -> str:
    try:
        node = idle_node(cluster.kube)
    except CannotRun:
        name, use = "", "no GPU: no GPU node is idle, so checks that need one will not run"
    except Forbidden:
        name, use = "", "no GPU: you may not list the nodes and pods, so checks that need one will not run"
    else:
        name, use = (
            name_of(node),
            f"up to {counted(allocatable(node), 'GPU')}, on the idle node {name_of(node)}",
        )
    output.line(f"On {cluster.name} the checks will use {use}.", console=output.err)
    for title, check in checks.items():
        if check.also_uses:
            output.line(f"The check {title} uses {check.also_uses}.", console=output.err)
    if not (yes or output.agrees("Go on?")):
        raise typer.Exit(1)
    return name


def _show(result: suite.Result) -> None:
    word, style = (
        ("PASS", "green") if result.passed else ("FAIL", "red") if result.ran else ("NOT RUN", "yellow")
    )
    output.line(
        (word, f"bold {style}"), (f" {result.name}", "bold"), (f"  {show_seconds(result.seconds)}", "dim")
    )
    for claim in result.evidence["claims"]:
        output.line(("  ✓ ", "green"), claim)
    if not result.passed:
        output.line(("  ✗ ", style), result.reason)
    for name, series in result.evidence.get("curves", {}).items():
        output.out.print(Padding(curves.chart(name, series), (0, 0, 0, 4), expand=False))
    if result.folder:
        output.line(f"  Events, manifests and logs: {result.folder}")
    output.line()

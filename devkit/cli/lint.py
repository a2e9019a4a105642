"""`devkit lint`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from devkit.api.lint import LintCommands, LintResult
from devkit.cli.options import ContextName, Json, command_app
from devkit.cli.render import output
from devkit.core.units import counted
from devkit.lint import Finding

app = command_app()

_STYLES = {"error": "bold red", "warning": "bold yellow"}


@app.command()
def lint(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE", help="YAML or JSON files, folders, or - for stdin.")
    ],
    kuberay_plugin: Annotated[
        bool,
        typer.Option("--kuberay-plugin", help="KubeRay runs with batchScheduler.name=kai-scheduler."),
    ] = False,
    cluster: Annotated[
        str | None, typer.Option(metavar="NAME", help="Check against one of devkit's own clusters.")
    ] = None,
    context: ContextName = None,
    as_json: Json = False,
) -> None:
    """Check queues, RayJobs, RayClusters, Jobs and Pods against each other. An error exits with 1."""
    result = LintCommands(cluster, context=context).lint(files, kuberay_plugin=kuberay_plugin)
    if as_json:
        findings = [asdict(finding) for finding in result.findings]
        output.as_json({"findings": findings, "checked": result.checked, "skipped": result.skipped})
    else:
        show(result.findings)
        _show_summary(result)
    if result.errors:
        raise typer.Exit(1)


def _show_summary(result: LintResult) -> None:
    severities = Counter(finding.severity for finding in result.findings)
    counts = ", ".join(counted(count, severity) for severity, count in sorted(severities.items()))
    skipped = f"; skipped {result.skipped} of other kinds" if result.skipped else ""
    output.line((counts or "No findings", "bold"), f" in {counted(result.checked, 'object')}{skipped}.")
    if result.nodes_unchecked:
        output.line(("Fit on the nodes was not checked: this login sees none that take jobs.", "dim"))
    if result.queues_unchecked:
        hint = "pass the queues' file too, or --cluster or --context"
        output.line((f"Queue names and limits were not checked: {hint}.", "dim"))


def show(findings: Iterable[Finding], console: Console = output.out) -> None:
    """Print findings as compilers do, so that editors and terminals can jump to them."""
    for finding in findings:
        place = f"{finding.file}:{finding.line}" if finding.line else finding.file
        severity = (f"{finding.severity}: ", _STYLES[finding.severity])
        output.line((f"{place}: ", "bold"), severity, finding.message, console=console)
        output.line(("  fix: ", "dim"), finding.fix, console=console)

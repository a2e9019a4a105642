"""`devkit lint`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from devkit.cli import output
from devkit.cli.options import Json, command_app
from devkit.core.manifests import read_manifests
from devkit.core.units import counted
from devkit.model import lint as rules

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
    as_json: Json = False,
) -> None:
    """Check queues, RayJobs, RayClusters, Jobs and Pods against each other. An error exits with 1."""
    manifests = read_manifests(files)
    findings = rules.lint(manifests, kuberay_plugin=kuberay_plugin)
    kinds = [manifest.obj["kind"] for manifest in manifests if rules.is_checked(manifest)]
    skipped = len(manifests) - len(kinds)
    severities = Counter(finding.severity for finding in findings)
    if as_json:
        output.as_json({"findings": list(map(asdict, findings)), "checked": len(kinds), "skipped": skipped})
    else:
        show(findings)
        verdict = ", ".join(counted(count, severity) for severity, count in sorted(severities.items()))
        rest = f"; skipped {skipped} of other kinds" if skipped else ""
        output.line((verdict or "No findings", "bold"), f" in {counted(len(kinds), 'object')}{rest}.")
        if kinds and "Queue" not in kinds:
            output.line(("Queue names and limits were not checked: pass the queues' file too.", "dim"))
    if severities["error"]:
        raise typer.Exit(1)


def show(findings: Iterable[rules.Finding], console: Console = output.out) -> None:
    """Print findings as compilers do, so that editors and terminals can jump to them."""
    for finding in findings:
        place = f"{finding.file}:{finding.line}" if finding.line else finding.file
        severity = (f"{finding.severity}: ", _STYLES[finding.severity])
        output.line((f"{place}: ", "bold"), severity, finding.message, console=console)
        output.line(("  fix: ", "dim"), finding.fix, console=console)

"""`devkit lint`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from devkit import lint as rules
from devkit.cli.options import ContextName, Json, command_app
from devkit.cli.render import output
from devkit.core.manifests import read_manifests
from devkit.core.units import counted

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
    manifests = read_manifests(files)
    live = None if cluster is None and context is None else _read(cluster, context)
    findings = rules.lint(manifests, live, kuberay_plugin=kuberay_plugin)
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
        if live and not live.nodes:
            output.line(("Fit on the nodes was not checked: this login sees none that take jobs.", "dim"))
        elif not live and kinds and "Queue" not in kinds:
            hint = "pass the queues' file too, or --cluster or --context"
            output.line((f"Queue names and limits were not checked: {hint}.", "dim"))
    if severities["error"]:
        raise typer.Exit(1)


def _read(cluster: str | None, context: str | None) -> rules.Cluster:
    from devkit.lifecycle.connect import connect  # slow to import, and offline lint must be quick
    from devkit.lint.live import for_lint

    return for_lint(connect(cluster, context))


def show(findings: Iterable[rules.Finding], console: Console = output.out) -> None:
    """Print findings as compilers do, so that editors and terminals can jump to them."""
    for finding in findings:
        place = f"{finding.file}:{finding.line}" if finding.line else finding.file
        severity = (f"{finding.severity}: ", _STYLES[finding.severity])
        output.line((f"{place}: ", "bold"), severity, finding.message, console=console)
        output.line(("  fix: ", "dim"), finding.fix, console=console)

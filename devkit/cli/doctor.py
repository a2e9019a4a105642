from dataclasses import asdict

import typer

from devkit.api.clusters import ClusterCommands
from devkit.cli.options import ClusterName, Json, ProviderName, SimulateGpus, SlurmName, command_app
from devkit.cli.render import output
from devkit.core.errors import DevkitError
from devkit.lifecycle.doctor import HostReport

app = command_app()

_MARKS = {"ok": ("✓ ", "green"), "warning": ("! ", "yellow"), "error": ("✗ ", "red")}


@app.command()
def doctor(
    provider: ProviderName = None,
    simulate_gpus: SimulateGpus = False,
    cluster: ClusterName = None,
    json: Json = False,
    slurm: SlurmName = None,
) -> None:
    """Judge this host for each provider, and print the fixes. It changes nothing.

    Exits 3 if `devkit up` with the same options could not start. With --slurm it judges that cluster,
    by one short job, and exits 3 if no job could run there.
    """
    report = ClusterCommands(cluster, slurm=slurm).doctor(provider=provider, simulate_gpus=simulate_gpus)
    if json:
        findings = [asdict(finding) | {"providers": names} for finding, names in report.findings.items()]
        providers = [{"name": name, "ready": ready} for name, ready in report.ready.items()]
        output.as_json({"findings": findings, "providers": providers, "provider": report.provider})
    elif slurm:
        _show_places(report)
    else:
        _show(report)
    if not report.passed:
        raise typer.Exit(DevkitError.exit_code)


def _show_places(report: HostReport) -> None:
    """Lines and not a table, whose folding would break the commands for pasting."""
    for name, ready in report.ready.items():
        output.line((name, "bold"), (": ready", "green") if ready else (": not ready", "yellow"))
        _show_findings(report, name)


def _show(report: HostReport) -> None:
    _show_places(report)
    output.line(("tools", "bold"))
    _show_findings(report, None)
    if report.passed:
        output.line(f"\n`devkit up` will use {report.provider}: {report.reason}.")
    else:
        output.line(("\n`devkit up` cannot start", "bold red"), ": see the lines marked ✗.")


def _show_findings(report: HostReport, provider: str | None) -> None:
    """Those about one provider, or with None those about no provider."""
    for finding, names in report.findings.items():
        concerns_it = provider in names if provider else not names
        if concerns_it:
            output.line("  ", _MARKS[finding.status], finding.detail)
            if finding.fix:
                output.line(("    fix: ", "bold"), finding.fix)

"""The entry point. A command's module is imported only when it runs, which keeps `--help` quick."""

import errno
import importlib
import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from devkit.cli.render import output
from devkit.core.errors import DevkitError

# Each name is a module in this package with a Typer `app`.
COMMANDS = {
    "The cluster": {
        "up": "Start a local cluster with the whole stack.",
        "down": "Remove a local cluster. Runs and the tool cache stay.",
        "status": "Show whether each component is ready.",
        "doctor": "Judge this host for each provider, and print the fixes.",
        "apply": "Bring an existing cluster to the stack, after showing what would change.",
        "load": "Put an image on a local cluster, from an archive, Docker or a registry.",
        "images": "List or remove the images that embedded keeps in the cache.",
        "kubeconfig": "Print the path of the cluster's kubeconfig.",
        "kubectl": "Run the pinned kubectl against the cluster.",
    },
    "Jobs": {
        "submit": "Run a command as a gang-scheduled RayJob, and judge it.",
        "jobs": "List live and past runs.",
        "logs": "Print a run's output.",
        "cancel": "End a run and free its GPUs.",
        "report": "Sum up a run, and write its page of charts.",
    },
    "Queues": {
        "fairshare": "Show what each queue wants, holds and is owed.",
        "occupancy": "Show who holds the GPUs, and what still fits.",
        "why": "Say why a job waits, was evicted or failed.",
        "plan": "Predict a tree's fair shares, or whether a job would start.",
        "lint": "Find what would keep queues and jobs from working.",
        "dashboard": "Show who holds the GPUs, or open a job's Ray dashboard.",
    },
    "Proof": {
        "test": "Prove gangs, reclaim and training on the cluster.",
    },
}


class _Commands(TyperGroup):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.commands = {
            name: TyperCommand(name, help=summary, rich_help_panel=panel)
            for panel, commands in COMMANDS.items()
            for name, summary in commands.items()
        }

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in self.commands:
            module = importlib.import_module(f"devkit.cli.{args[0]}")
            self.commands[args[0]] = typer.main.get_command(module.app)
        return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        output.line(f"devkit {importlib.import_module('importlib.metadata').version('devkit')}")
        raise typer.Exit


@app.callback()
def _devkit(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """The Ray-on-Kubernetes training stack on one workstation, with proof that it works."""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    try:
        app(prog_name="devkit")
    except DevkitError as error:
        output.problem(error)
        sys.exit(error.exit_code)
    except OSError as error:
        if error.errno not in _HOST_FIXES:
            raise
        where = f": {error.filename}" if error.filename else ""
        output.problem(DevkitError(f"{error.strerror}{where}", fix=_HOST_FIXES[error.errno]))
        sys.exit(DevkitError.exit_code)


_HOST_FIXES = {
    **dict.fromkeys(
        [errno.ENOSPC, errno.EDQUOT], "free some space, or move DEVKIT_HOME and DEVKIT_CACHE to a larger disk"
    ),
    **dict.fromkeys(
        [errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG],
        "check that path; DEVKIT_HOME and DEVKIT_CACHE must be folders that you can write to",
    ),
}

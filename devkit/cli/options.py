"""What several commands share."""

from typing import Annotated

import typer

ClusterName = Annotated[
    str | None,
    typer.Option("--cluster", metavar="NAME", help="One of devkit's own clusters.", show_default="devkit"),
]
ContextName = Annotated[
    str | None,
    typer.Option("--context", metavar="NAME", help="Someone else's cluster: a context in KUBECONFIG."),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run's name, or the path of its folder.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def command_app() -> typer.Typer:
    """The `app` of a command's module."""
    return typer.Typer(add_completion=False)

from typing import Annotated

import typer

from devkit.cli import output
from devkit.cli.options import ClusterName, Json, ProviderName, QueuesFile, SimulateGpus, command_app
from devkit.cli.status import show
from devkit.cli.steps import Steps
from devkit.core import settings
from devkit.lifecycle import up as lifecycle
from devkit.lifecycle.status import status

app = command_app()


@app.command()
def up(
    provider: ProviderName = None,
    gpus: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="How many GPUs it has. More than the host's cards are time slices.",
            show_default="one for each card, and at least 2",
        ),
    ] = None,
    simulate_gpus: SimulateGpus = False,
    workers: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="How many nodes share the GPUs, on nvkind and kind.", show_default="1"
        ),
    ] = None,
    mount: Annotated[
        list[str] | None, typer.Option(metavar="DIR[:PATH]", help="Lend a folder to the pods. Repeatable.")
    ] = None,
    reserve_memory: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE",
            help="Memory that embedded keeps free for the host.",
            show_default="a tenth, 1-4Gi",
        ),
    ] = None,
    queues: QueuesFile = None,
    cluster: ClusterName = None,
    json: Json = False,
) -> None:
    """Start a local cluster with the whole stack, and return when it can schedule a gang.

    It is safe to repeat: a later run repairs the cluster, and keeps the options that it is not given.
    """
    chosen = settings.load(
        cluster=cluster,
        provider=provider,
        gpus=gpus,
        simulate_gpus=simulate_gpus or None,
        workers=workers,
        mount=mount,
        reserve_memory=reserve_memory,
    )
    show(status(lifecycle.up(chosen, Steps(), queues)), json=json, brief=True)
    if not json:
        output.line(("Next: devkit test", "dim"), console=output.err)

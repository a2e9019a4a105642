from enum import Enum
from typing import Annotated

import typer

from devkit.api.clusters import ClusterCommands
from devkit.cli.options import ClusterName, Json, ProviderName, QueuesFile, SimulateGpus, command_app
from devkit.cli.render import output
from devkit.cli.render.health import show
from devkit.cli.render.steps import Steps
from devkit.core.errors import UsageError

app = command_app()


class Extra(str, Enum):
    KYVERNO = "kyverno"
    PROMETHEUS = "prometheus"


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
    nodes: Annotated[
        int | None,
        typer.Option(metavar="N", help="Rehearse on N fake nodes, whose pods run nothing. 0 removes them."),
    ] = None,
    gpus_per_node: Annotated[
        int | None, typer.Option(metavar="N", help="The GPUs of each fake node.", show_default="8")
    ] = None,
    rack_size: Annotated[
        int | None, typer.Option(metavar="N", help="The fake nodes in each rack.", show_default="4")
    ] = None,
    with_: Annotated[
        list[Extra] | None,
        typer.Option(
            "--with",
            metavar="kyverno|prometheus",
            help="Add a part. Kyverno enforces the policy as production does.",
        ),
    ] = None,
    without: Annotated[
        list[Extra] | None,
        typer.Option(
            metavar="kyverno|prometheus",
            help="Leave a part out. Without Kyverno, the API server enforces the policy.",
        ),
    ] = None,
    queues: QueuesFile = None,
    cluster: ClusterName = None,
    json: Json = False,
    stack: Annotated[
        str | None,
        typer.Option(
            metavar="processes|charts",
            help="How embedded runs KAI, KubeRay and the rest: as processes, or from their Helm charts.",
            show_default="processes",
        ),
    ] = None,
    mirror: Annotated[
        str | None,
        typer.Option(metavar="HOST[/PREFIX]", help="The one registry to take charts and images from."),
    ] = None,
) -> None:
    """Start a local cluster with the whole stack, and return when it can schedule a gang.

    It is safe to repeat: a later run repairs the cluster, and keeps the options that it is not given.
    """
    added, left_out = with_ or [], without or []
    for extra in added:
        if extra in left_out:
            raise UsageError(f"--with and --without both name {extra.value}", fix="pass only one of them")
    switches = {extra: extra in added for extra in [*added, *left_out]}
    status = ClusterCommands(cluster, progress=Steps()).up(
        provider=provider,
        gpus=gpus,
        simulate_gpus=simulate_gpus,
        workers=workers,
        mount=mount,
        reserve_memory=reserve_memory,
        stack=stack,
        mirror=mirror,
        kyverno=switches.get(Extra.KYVERNO),
        prometheus=switches.get(Extra.PROMETHEUS),
        nodes=nodes,
        gpus_per_node=gpus_per_node,
        rack_size=rack_size,
        queues=queues,
    )
    show(status, json=json, brief=True)
    if not json:
        output.line(("Next: devkit test", "dim"), console=output.err)

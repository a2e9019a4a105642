"""`devkit why`."""

from dataclasses import asdict
from typing import Annotated

import typer

from devkit.cli import output
from devkit.cli.options import ClusterName, ContextName, Json, command_app
from devkit.core.errors import UsageError
from devkit.core.names import check_name
from devkit.lifecycle.connect import connect
from devkit.model.diagnosis import NO_FIX, Diagnosis
from devkit.queues.why import explain, near_name

app = command_app()


@app.command()
def why(
    name: Annotated[
        str,
        typer.Argument(metavar="NAME", help="A RayJob, RayCluster, Job, pod or PodGroup; or KIND/NAME."),
    ],
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", metavar="NAME", help="Where it is.", show_default="the context's"),
    ] = None,
    cluster: ClusterName = None,
    context: ContextName = None,
    as_json: Json = False,
) -> None:
    """Give one cause and one fix for a job that waits, was evicted or failed."""
    target = connect(cluster, context)
    namespace = check_name(namespace or target.kube.api.namespace, "namespace", longest=63)
    if not (diagnosis := explain(target, name, namespace)):
        problem = f"namespace {namespace!r} has no job, cluster or pod named {name!r}"
        raise UsageError(problem, fix=near_name(target, name, namespace))
    if as_json:
        output.as_json(asdict(diagnosis) | {"simulated_gpus": target.profile.simulated_gpus})
        return
    show(diagnosis)
    if target.profile.simulated_gpus and "GPU" in diagnosis.cause:
        output.line(("The GPUs are simulated.", "yellow"))


def show(diagnosis: Diagnosis) -> None:
    if diagnosis.fix == NO_FIX:
        output.line(f"{diagnosis.cause[0].upper()}{diagnosis.cause[1:]}.")
    else:
        output.line(("cause: ", "bold"), diagnosis.cause)
        output.line(("fix: ", "bold"), diagnosis.fix)

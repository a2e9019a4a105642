"""`devkit why`."""

from dataclasses import asdict
from typing import Annotated

import typer

from devkit.backends.kubernetes import collect
from devkit.cli.options import ClusterName, ContextName, Json, command_app
from devkit.cli.render import output, runs
from devkit.clusters.cluster import Cluster
from devkit.core.diagnosis import NO_FIX, Diagnosis
from devkit.core.errors import UsageError
from devkit.core.names import check_name
from devkit.jobs.run import Run
from devkit.lifecycle.connect import connect
from devkit.why.finished import explain as explain_run
from devkit.why.gather import explain, near_name

app = command_app()


@app.command()
def why(
    name: Annotated[
        str,
        typer.Argument(metavar="NAME", help="A run, RayJob, RayCluster, Job, pod or PodGroup; or KIND/NAME."),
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
    run = next(
        (run for run in Run.all() if run.name == name and namespace in (None, run.record.namespace)), None
    )
    if run and (cluster, context) in ((None, None), (run.record.cluster, run.record.context)):
        diagnosis, simulated = _of_a_run(run, cluster, context), run.record.simulated_gpus
    else:
        target = connect(cluster, context)
        diagnosis, simulated = _of_an_object(target, name, namespace), target.profile.simulated_gpus
    if as_json:
        output.as_json(asdict(diagnosis) | {"simulated_gpus": simulated})
        return
    show(diagnosis)
    if simulated and "GPU" in diagnosis.cause:
        output.line(("The GPUs are simulated.", "yellow"))


def _of_a_run(run: Run, cluster: str | None, context: str | None) -> Diagnosis:
    if not (outcome := run.outcome):
        target = runs.cluster_of(run, cluster, context)
        if not (outcome := collect.refresh(target.kube, run)):
            return _of_an_object(target, f"RayJob/{run.name}", run.record.namespace)
    return explain_run(run, outcome)


def _of_an_object(cluster: Cluster, name: str, namespace: str | None) -> Diagnosis:
    namespace = check_name(namespace or cluster.kube.api.namespace, "namespace", longest=63)
    if not (diagnosis := explain(cluster, name, namespace)):
        problem = f"namespace {namespace!r} has no job, cluster or pod named {name!r}"
        raise UsageError(problem, fix=near_name(cluster, name, namespace))
    return diagnosis


def show(diagnosis: Diagnosis) -> None:
    if diagnosis.fix == NO_FIX:
        output.line(f"{diagnosis.cause[0].upper()}{diagnosis.cause[1:]}.")
    else:
        output.line(("cause: ", "bold"), diagnosis.cause)
        output.line(("fix: ", "bold"), diagnosis.fix)

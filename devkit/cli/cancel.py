from devkit.backends.kubernetes import collect
from devkit.cli.options import ClusterName, ContextName, Json, RunName, command_app
from devkit.cli.render import output, runs
from devkit.jobs.run import Run

app = command_app()


@app.command()
def cancel(
    name: RunName, cluster: ClusterName = None, context: ContextName = None, json: Json = False
) -> None:
    """End a run and free its GPUs. Its folder stays."""
    run = Run.find(name)
    outcome = run.outcome or collect.cancel(
        runs.cluster_of(run, cluster, context).kube, run, "by `devkit cancel`"
    )
    if json:
        runs.show(run, outcome, json=True)
    elif outcome.outcome == "cancelled":
        output.line(f"{run.name} is cancelled.")
    else:
        output.line(f"{run.name} had already ended: {outcome.outcome}.")

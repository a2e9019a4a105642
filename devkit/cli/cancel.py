from devkit.api.jobs import JobCommands
from devkit.cli.options import ClusterName, ContextName, Json, RunName, Yes, command_app
from devkit.cli.render import output, runs
from devkit.cli.render.steps import Steps

app = command_app()


@app.command()
def cancel(
    name: RunName,
    cluster: ClusterName = None,
    context: ContextName = None,
    json: Json = False,
    yes: Yes = False,
) -> None:
    """End a run and free its GPUs. Its folder stays. It asks first about someone else's."""
    run = JobCommands(cluster, context=context, progress=Steps()).run(name)
    outcome = run.cancel(approve=lambda owner: yes or output.agrees(f"{run.name} is {owner}'s. Cancel it?"))
    if json:
        runs.show(run.saved, outcome, json=True)
    elif outcome.outcome == "cancelled":
        output.line(f"{run.name} is cancelled.")
    else:
        output.line(f"{run.name} had already ended: {outcome.outcome}.")

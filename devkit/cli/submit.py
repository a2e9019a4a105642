from typing import Annotated, Any

import typer

from devkit.backends.kubernetes import admission
from devkit.backends.kubernetes import submit as jobs
from devkit.cli.options import ClusterName, ContextName, Json, command_app
from devkit.cli.render import output, runs
from devkit.cli.render.steps import Steps
from devkit.core import documents
from devkit.jobs.describe import describe
from devkit.jobs.presets import PRESETS
from devkit.jobs.spec import JobSpec
from devkit.lifecycle.connect import connect, profile_without_asking, with_chosen_image

app = command_app()

Text = str | None
Texts = list[str] | None
Number = int | None


def _option(panel: str, metavar: str | None, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


_WHAT, _SHAPE, _WITH, _GYM = "What to run", "Shape", "Environment", "Gym"


@app.command(context_settings={"allow_interspersed_args": False})
def submit(
    ctx: typer.Context,
    command: Annotated[Texts, typer.Argument(metavar="[-- COMMAND...]", show_default=False)] = None,
    queue: Annotated[Text, _option(_WHAT, "NAME", "The KAI queue.")] = None,
    name: Annotated[Text, _option(_WHAT, "NAME", "The run's name. Made up if not given.")] = None,
    preset: Annotated[Text, _option(_WHAT, "NAME", f"One of: {', '.join(PRESETS)}.")] = None,
    config: Annotated[Text, _option(_WHAT, "FILE", "A NeMo-RL preset's config, as the pod sees it.")] = None,
    job: Annotated[Text, _option(_WHAT, "NAME", "A job in devkit.yaml.")] = None,
    file: Annotated[Text, _option(_WHAT, "FILE", "A RayJob of your own.", "--file", "-f")] = None,
    saved_run: Annotated[Text, _option(_WHAT, "RUN", "A saved run, to run again.", "--from")] = None,
    expect: Annotated[Texts, _option(_WHAT, "CLAIM", "Such as 'train/loss < 5.9'. Repeatable.")] = None,
    scrape: Annotated[
        Texts, _option(_WHAT, "PORT[/PATH]", "Metrics to save with the run. Repeatable.")
    ] = None,
    gpus: Annotated[Number, _option(_SHAPE, "N", "GPUs in all. 1 if not given.")] = None,
    gpus_per_worker: Annotated[Number, _option(_SHAPE, "N", "One worker has them all if not given.")] = None,
    workers: Annotated[
        Number, _option(_SHAPE, "N", "With more than one, the command is a Ray driver.")
    ] = None,
    driver: Annotated[
        bool | None,
        _option(_SHAPE, None, "Leave a lone worker's GPUs to the command's Ray actors.", "--driver"),
    ] = None,
    cpus: Annotated[Text, _option(_SHAPE, "N", "CPUs for each worker.")] = None,
    memory: Annotated[Text, _option(_SHAPE, "SIZE", "Memory for each worker, such as 16Gi.")] = None,
    priority: Annotated[
        Text, _option(_SHAPE, "CLASS", "train, build-preemptible, build or inference.")
    ] = None,
    timeout: Annotated[
        Text, _option(_SHAPE, "TIME", "Such as 90m. Time in the queue does not count.")
    ] = None,
    segment_size: Annotated[Number, _option(_SHAPE, "N", "Keep each N workers within one rack.")] = None,
    topology: Annotated[Text, _option(_SHAPE, "NAME:LEVEL", "What counts as a rack.")] = None,
    image: Annotated[Text, _option(_WITH, "IMAGE", "It needs bash, python and ray[default].")] = None,
    code: Annotated[
        Text, _option(_WITH, "DIR", "The working folder. This one, if the command names a file in it.")
    ] = None,
    env: Annotated[Texts, _option(_WITH, "NAME=VALUE", "Repeatable.")] = None,
    secret: Annotated[
        Texts, _option(_WITH, "[VAR=]NAME[:KEY]", "Variables from a Secret. Repeatable.")
    ] = None,
    setup: Annotated[Text, _option(_WITH, "COMMAND", "Runs in bash on every pod before Ray starts.")] = None,
    requirements: Annotated[Text, _option(_WITH, "FILE", "Packages to add with pip. Cached.")] = None,
    patch: Annotated[Text, _option(_WITH, "FILE", "Merged into the pod templates.")] = None,
    venv: Annotated[Text, _option(_WITH, "DIR", "Run in your own environment (embedded).")] = None,
    mount: Annotated[Texts, _option(_WITH, "DIR[:PATH]", "Lend a folder to this job (embedded).")] = None,
    pvc: Annotated[Text, _option(_WITH, "NAME", "Keep checkpoints on this claim.")] = None,
    namespace: Annotated[Text, _option(_WITH, "NAME", "The context's namespace if not given.")] = None,
    gym: Annotated[
        Text, _option(_GYM, "COMMAND", "Start a Gym on a cluster of its own, in one gang.")
    ] = None,
    gym_port: Annotated[Number, _option(_GYM, "PORT", "Where that Gym listens. 9090 if not given.")] = None,
    gym_url: Annotated[Text, _option(_GYM, "URL", "A Gym that already runs.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the manifests. Needs no cluster.")
    ] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Return as soon as the job is created.")] = False,
    cluster: ClusterName = None,
    context: ContextName = None,
    json: Json = False,
) -> None:
    """Run a command as a gang-scheduled RayJob, follow it, and exit with its outcome.

    Example: devkit submit --queue team-a --gpus 1 --expect 'train/loss < 1' -- python train.py --lr 2e-5
    """
    flags = {key: value for key, value in ctx.params.items() if key in JobSpec.model_fields}
    flags = {key: list(value) if isinstance(value, tuple) else value for key, value in flags.items()}
    spec, steps = describe(flags, job=job, saved_run=saved_run), Steps()
    stem = job or (saved_run and saved_run.rstrip("/").rpartition("/")[2])
    if dry_run:
        draft = jobs.draft(spec, with_chosen_image(profile_without_asking(cluster, context)), stem=stem)
        admission.check_offline(draft.manifests(), steps)
        if json:
            output.as_json({"name": draft.job.name, "manifests": draft.objects})
        else:
            output.as_yaml(documents.dump(*draft.objects))
        return
    target = connect(cluster, context)
    draft = jobs.draft(spec, with_chosen_image(target.profile), target.kube.api.namespace, stem=stem)
    run = jobs.submit(target, draft, steps)
    steps.note(f"Submitted {run.name} to {run.record.queue}")
    outcome = None if detach else runs.follow_or_detach(target, run, steps, quiet_stdout=json)
    runs.show(run, outcome, json=json)
    if not detach and (not outcome or outcome.outcome != "succeeded"):
        raise typer.Exit(1 if outcome else runs.DETACHED)

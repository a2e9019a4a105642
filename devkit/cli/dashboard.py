import contextlib
from pathlib import Path
from typing import Annotated

import typer

from devkit.backends.kubernetes import collect
from devkit.cli.options import ClusterName, ContextName, command_app
from devkit.cli.render import output
from devkit.cli.render.steps import Steps
from devkit.clusters.cluster import Cluster
from devkit.core.errors import DevkitError, UsageError
from devkit.core.units import duration
from devkit.jobs.report.files import write_page
from devkit.jobs.run import Run
from devkit.lifecycle.backends import cluster_of
from devkit.lifecycle.connect import connect
from devkit.monitoring import consoles, page, panels
from devkit.monitoring.prometheus import Prometheus
from devkit.system import web

app = command_app()

REFRESH = 5


@app.command()
def dashboard(
    name: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="Open this job's Ray dashboard instead.")
    ] = None,
    last: Annotated[
        str | None, typer.Option(metavar="TIME", help="How far back the charts go.", show_default="1h")
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write the panels to a page, and exit."),
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="On loopback.", show_default="a free one")
    ] = 0,
    cluster: ClusterName = None,
    context: ContextName = None,
) -> None:
    """Show who holds the GPUs and who was evicted, in Grafana if the cluster has it. Ctrl-C ends it."""
    if name is not None:
        if file or last:
            raise UsageError("--output and --last are for the queues' panels", fix="use `devkit report RUN`")
        _open_ray(Run.find(name), cluster, context, port)
        return
    seconds = _seconds(last or "1h")
    target = connect(cluster, context)
    prometheus = Prometheus(target)
    if file:
        write_page(panels.page(target, prometheus, seconds), file)
        output.line(str(file))
    elif prometheus.namespace and (grafana := consoles.grafana(target.kube, prometheus.namespace)):
        _forward(target, grafana, port, f"?from=now-{seconds:.0f}s&to=now")
    else:
        _serve(target, prometheus, seconds, port)


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 1 <= (seconds := duration(text)) <= 365 * 86400:
            return seconds
    raise UsageError(f"--last cannot be {text!r}", fix="write a time of up to a year, such as 15m or 12h")


def _open_ray(run: Run, cluster: str | None, context: str | None, port: int) -> None:
    over = UsageError(f"{run.name} has ended, and its Ray with it", fix=f"run `devkit report {run.name}`")
    if run.outcome:
        raise over
    target = cluster_of(run, cluster, context)
    if collect.refresh(target.kube, run):
        raise over
    if not (console := consoles.ray(target.kube, run.record.namespace, run.name)):
        raise DevkitError(f"{run.name} has not started", fix=f"see what it waits for: devkit why {run.name}")
    _forward(target, console, port)


def _forward(target: Cluster, console: consoles.Console, port: int, query: str = "") -> None:
    forwarded = consoles.forwarded(target.kube, console, port, Steps())
    with forwarded as (url, wait), contextlib.suppress(KeyboardInterrupt):
        _announce(console.title, url + query, console.login)
        wait()
        output.line(f"{console.title} is gone.", console=output.err)


def _serve(target: Cluster, prometheus: Prometheus, seconds: float, port: int) -> None:
    def draw(*, with_plotly: bool) -> str:
        try:
            filled = panels.page(target, prometheus, seconds, refresh=REFRESH)
        except DevkitError as error:
            filled = page.Page(target.name, "", [], warnings=[error.problem, error.fix], refresh=REFRESH)
        return page.render(filled, with_plotly=with_plotly)

    prometheus.now("up")  # say here, and not in the browser, that there is none
    pages = {"/": lambda: draw(with_plotly=True), "/panels": lambda: draw(with_plotly=False)}
    with web.server(pages, port) as server, contextlib.suppress(KeyboardInterrupt):
        _announce("The dashboard", f"http://127.0.0.1:{server.server_port}/", {})
        server.serve_forever()


def _announce(title: str, url: str, login: dict[str, str]) -> None:
    output.line(f"{title}, until Ctrl-C:", console=output.err)
    output.line(url)
    for label, value in login.items():
        output.line((f"{label}: ", "dim"), value)
    if output.out.is_terminal:
        web.browse(url)

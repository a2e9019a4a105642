"""What the commands that show a live cluster's queues and nodes share."""

import contextlib
import json
import time
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer
from rich.live import Live
from rich.text import Text

from devkit.cli.render import output
from devkit.clusters.cluster import Cluster
from devkit.core.units import counted
from devkit.queues import live
from devkit.queues.snapshot import Snapshot

Watch = Annotated[bool, typer.Option("--watch", "-w", help="Keep it up to date until Ctrl-C.")]
View = Text | dict[str, Any]  # for people, or for --json


def show(cluster: Cluster, view: Callable[[Snapshot], View], *, watch: bool, as_json: bool) -> None:
    if not watch:
        shown = view(live.snapshot(cluster))
        output.as_json(shown) if isinstance(shown, dict) else output.out.print(shown, soft_wrap=True)
        return
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        screen = None
        if output.out.is_terminal and not as_json:
            screen = stack.enter_context(Live(console=output.out, auto_refresh=False))
        for shown in _changes(cluster, view):
            if isinstance(shown, dict):
                output.line(json.dumps(shown))
            elif screen:
                shown.no_wrap, shown.overflow = True, "ellipsis"
                screen.update(shown, refresh=True)
            else:
                output.out.print(Text.assemble(time.strftime("%H:%M:%S\n"), shown, "\n"), soft_wrap=True)


def _changes(cluster: Cluster, view: Callable[[Snapshot], View]) -> Iterator[View]:
    """Every 2 s, or so much slower that reading a large cluster takes a fifth of the time."""
    last = None
    while True:
        start = time.monotonic()
        if (shown := view(live.snapshot(cluster))) != last:
            yield shown
            last = shown
        time.sleep(max(2, 4 * (time.monotonic() - start)))


def facts(cluster: Cluster, snapshot: Snapshot) -> dict[str, Any]:
    """What every JSON result says about the GPUs that it rests on."""
    return {
        "simulated_gpus": cluster.profile.simulated_gpus,
        "kwok_nodes": sum(node.fake for node in snapshot.nodes),
    }


def caveats(cluster: Cluster, snapshot: Snapshot) -> list[Text]:
    """The same, for people."""
    notes = ["The GPUs are simulated."] if cluster.profile.simulated_gpus else []
    if fake := [node for node in snapshot.nodes if node.fake]:
        gpus = counted(sum(node.size.gpu for node in fake), "simulated GPU")
        notes.append(
            f"KAI also counts {gpus} on {counted(len(fake), 'kwok node')}. "
            "Pods there run nothing, and real jobs never land there."
        )
    return [Text(note, "yellow") for note in notes]

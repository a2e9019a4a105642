"""The page of `devkit --help`."""

from collections.abc import Mapping

from rich.panel import Panel
from rich.table import Table

from devkit.cli.render import output

_WIDEST = 110


def show(summary: str, panels: Mapping[str, Mapping[str, str]]) -> None:
    """Each panel has a title, and a sentence for each of its names."""
    output.line(("\n Usage: ", "yellow"), ("devkit [OPTIONS] COMMAND [ARGS]...", "bold"))
    output.line(f"\n {summary}\n")
    for title, entries in panels.items():
        table = Table.grid(padding=(0, 2))
        table.add_column(style="bold cyan", min_width=10, no_wrap=True)
        for name, sentence in entries.items():
            table.add_row(name, sentence)
        width = min(output.out.width, _WIDEST)
        output.out.print(Panel(table, title=title, title_align="left", border_style="dim", width=width))

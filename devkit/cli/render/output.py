"""Results go to stdout, everything else to stderr. Markup is off, so users' text stays text."""

import io
import json
import sys
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from devkit.core.errors import DevkitError, UsageError

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

for _console in (out, err):
    if isinstance(_console.file, io.TextIOWrapper):
        _console.file.reconfigure(errors="backslashreplace")  # an ASCII locale cannot show every name
    if not _console.is_terminal:
        _console.width = 200  # a pipe has no edge to fold a table at


def line(*parts: str | tuple[str, str], console: Console = out) -> None:
    """Print one unfolded line from plain parts and (text, style) pairs."""
    console.print(Text.assemble(*parts), soft_wrap=True)


def write(text: str, console: Console = out) -> None:
    """Pass text through as it is."""
    console.file.write(text)
    console.file.flush()


def as_yaml(text: str) -> None:
    """In UTF-8 whatever the locale, since kubectl reads it."""
    sys.stdout.buffer.write(text.encode())


def as_json(result: dict[str, Any]) -> None:
    out.file.write(json.dumps(result, indent=2, default=str) + "\n")


def table(*headers: str) -> Table:
    return Table(*headers, box=None, pad_edge=False, header_style="dim", show_header=any(headers))


def agrees(question: str) -> bool:
    try:
        return err.input(f"{question} [y/N] ", markup=False).strip().lower() in ("y", "yes")
    except EOFError:
        line(console=err)
        raise UsageError("there is no one to ask", fix="pass --yes to go ahead") from None


def problem(error: DevkitError) -> None:
    line(("error: ", "bold red"), error.problem, console=err)
    line(("fix: ", "bold"), error.fix, console=err)

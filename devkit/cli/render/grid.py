"""Long tables and bars. Padded by hand: a rich table takes a millisecond a row, and folds long names."""

from collections.abc import Sequence

from rich.text import Text

from devkit.cli.render import output

Cell = str | Text

_UNICODE = output.out.encoding.startswith("utf")
FULL, HALF, EMPTY = "█▒·" if _UNICODE else "#=."


def grid(headers: Sequence[str], rows: Sequence[Sequence[Cell]], align: str) -> Text:
    """`align` has `<` or `>` for each column."""
    lines = [[Text(header, "dim") for header in headers], *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = Text()
    for number, cells in enumerate(lines):
        gap = "\n" if number else ""
        for cell, width, side in zip(cells, widths, align, strict=True):
            padding = " " * (width - len(cell))
            if cell:
                text.append(gap + (padding if side == ">" else "")).append(cell)
                gap = padding if side == "<" else ""
            else:
                gap += padding
            gap += "  "
    return text


def bar(whole: float, width: int, *parts: tuple[float, str, str]) -> Text:
    """Each part is an amount, its mark and its style. No part above 0 rounds away while there is room."""
    text, amount = Text(), 0.0
    for size, mark, style in parts:
        if size > 0 and whole > 0:
            amount += size
            cells = max(round(amount / whole * width) - len(text), 1)
            text.append(mark * min(cells, width - len(text)), style)
    return text.append(EMPTY * (width - len(text)), "dim")

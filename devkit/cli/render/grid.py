"""Long tables and bars. Padded by hand: a rich table takes a millisecond a row, and folds long names."""

from collections.abc import Sequence

from rich.text import Text

from devkit.cli.render import output

Cell = str | Text

_UNICODE = output.out.encoding.startswith("utf")
FULL, HALF, EMPTY = "█▒·" if _UNICODE else "#=."


def grid(headers: Sequence[str], rows: Sequence[Sequence[Cell]], align: str) -> Text:
    """Lay out a table. `align` has `<` or `>` for each column."""
    lines = [[Text(header, "dim") for header in headers], *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = Text()
    for number, cells in enumerate(lines):
        gap = "\n" if number else ""  # written only when a cell follows, so that no line ends in spaces
        for cell, width, side in zip(cells, widths, align, strict=True):
            padding = " " * (width - len(cell))
            if not cell:
                gap += padding
            elif side == ">":
                text.append(gap + padding).append(cell)
                gap = ""
            else:
                text.append(gap).append(cell)
                gap = padding
            gap += "  "
    return text


def bar(whole: float, width: int, *parts: tuple[float, str, str]) -> Text:
    """Draw a bar of `width` characters that stands for `whole`.

    Each part is an amount, its mark and its style. One above 0 gets at least one mark while there is room.
    """
    text = Text()
    amount = 0.0
    for size, mark, style in parts:
        if size > 0 and whole > 0:
            amount += size
            cells = max(round(amount / whole * width) - len(text), 1)
            text.append(mark * min(cells, width - len(text)), style)
    return text.append(EMPTY * (width - len(text)), "dim")

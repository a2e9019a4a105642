"""One cause and one fix, and the wording that diagnoses share."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

NO_FIX = "nothing needs fixing"


@dataclass(frozen=True)
class Diagnosis:
    """The text holds no countdown, so it changes only when the situation does."""

    reason: str  # a word for scripts, from the table in docs/queues.md
    cause: str
    fix: str


def some(names: Iterable[object], most: int = 3) -> str:
    """`a`, `a and b`, `a, b, c and 5 more`."""
    words = list(dict.fromkeys(map(str, names)))
    *first, last = words if len(words) <= most + 1 else [*words[:most], f"{len(words) - most} more"]
    return f"{', '.join(first)} and {last}" if first else last


def clock(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def one_line(text: str, longest: int = 400) -> str:
    """Someone else's message, with nothing in it that a terminal would obey."""
    words = " ".join("".join(c if c.isprintable() else " " for c in text).split()).rstrip(".")
    return words if len(words) <= longest else f"{words[:longest]}..."

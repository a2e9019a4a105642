"""Making other people's text safe to show in a terminal."""

import re

_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # colours, and moves of the cursor
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # window titles, links and the clipboard
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"  # any other control character but a tab or a newline
    r"|[\u202a-\u202e\u2066-\u2069]"  # changes of the direction of writing
)


def plain(text: str) -> str:
    """The text, less all that a terminal would obey and not show."""
    return _ESCAPES.sub("", text)

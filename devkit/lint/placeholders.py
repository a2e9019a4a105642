"""Telling a template from a manifest: it has a placeholder where a real value must stand."""

import re
from typing import Any

from devkit.lint.findings import Fault, error
from devkit.queues.gangs import Keys

# As envsubst, Helm, Jinja and manuals write them: $NAME, ${NAME}, $(NAME), {{ name }}, {% if %} and <name>.
PLACEHOLDER = re.compile(r"\$[{(]?[A-Za-z_]|\{[{%]|<[A-Za-z][-\w ]*>")


def fault(keys: Keys, refused: Any) -> Fault | None:
    """The fault to report for a value that a rule has refused, if that value holds a placeholder."""
    if not isinstance(refused, str) or not PLACEHOLDER.search(refused):
        return None
    fix = "fill it in"
    if "$" in refused:
        fix += ", as in `envsubst < FILE | devkit lint -`"
    elif "{" in refused:
        fix += ", as in `helm template . | devkit lint -`"
    return error(keys, f"this is a template: {refused[:80]!r} holds a placeholder", fix, rule="placeholder")

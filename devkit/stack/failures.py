"""Finding in helmfile's long report which release failed, and why."""

import re
from collections.abc import Sequence

from devkit.system.programs import ProgramFailed

_CAUSE = re.compile(r"(?:^ *[Ee]rror: |error calling fail: )(.+)", re.MULTILINE)
_FAILED_RELEASE = re.compile(r"failed processing release ([\w.-]+): (?=.)")


def explain(command: str, releases: Sequence[str], error: ProgramFailed) -> str:
    """One sentence on why helmfile's `command` failed for some of these releases."""
    _, *sections = _FAILED_RELEASE.split(error.output)
    reports = dict(zip(sections[::2], sections[1::2], strict=True))
    if reports:
        causes = (f"{name}: {_causes_in(text) or text.splitlines()[0]}" for name, text in reports.items())
        return f"helmfile {command} failed for {'; and for '.join(causes)}"
    subject = f" for {', '.join(releases)}" if releases else ""
    return f"helmfile {command} failed{subject}: {cause(error)}"


def cause(error: ProgramFailed) -> str:
    """The error messages in the output of Helm or helmfile, or else how the program failed."""
    return _causes_in(error.output) or error.problem


def _causes_in(report: str) -> str:
    """Join the distinct error messages of Helm, of hooks and of the charts' own checks."""
    return "; ".join(dict.fromkeys(_CAUSE.findall(report)))

"""Expected failures. Each names its cause and its fix; the command line turns it into an exit code."""

from dataclasses import dataclass


class DevkitError(Exception):
    """The host or the cluster is not usable."""

    exit_code = 3

    def __init__(self, problem: str, *, fix: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.fix = fix


class UsageError(DevkitError):
    """Bad usage or bad input."""

    exit_code = 2


class TimedOut(DevkitError):
    """Something that was waited for did not happen."""


class Declined(DevkitError):
    """The user was asked, and said no."""

    exit_code = 1


@dataclass(frozen=True)
class Problem:
    """An error as part of a result."""

    problem: str
    fix: str

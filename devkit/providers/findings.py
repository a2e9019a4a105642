"""A judgement of one thing about the host."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class HostFinding:
    """One line of `doctor`: what was checked, how it stands, and the fix if it needs one."""

    name: str
    status: Literal["ok", "warning", "error"]
    detail: str
    fix: str = ""

"""A judgement of one thing about the host."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "warning", "error"]
    detail: str
    fix: str = ""

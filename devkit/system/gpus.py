"""From the host's cards and `--gpus` to the GPUs that a cluster offers."""

import math
from dataclasses import dataclass
from itertools import pairwise

from devkit.core.errors import UsageError
from devkit.core.units import counted

FOR_TWO_TEAMS = 2  # the fewest GPUs on which every check runs


@dataclass(frozen=True)
class Card:
    """One NVIDIA card, as nvidia-smi lists it."""

    index: int
    uuid: str
    name: str
    driver: str
    capability: str  # CUDA's compute capability
    mig: bool = False


@dataclass(frozen=True)
class Gpus:
    """The GPUs that a cluster offers, and the cards behind them."""

    count: int
    cards: tuple[Card, ...] = ()  # none if the GPUs are simulated

    @property
    def slices(self) -> int:
        """How many GPUs each card is time-sliced into."""
        return self.count // len(self.cards) if self.cards else 1

    @property
    def notes(self) -> list[str]:
        """What `status` should say about them."""
        if self.slices <= 1:
            return []
        return [
            f"each card is time-sliced into {self.slices} GPUs, which share its memory;"
            " NCCL does not support two slices of one card"
        ]


def simulated(asked: int | None) -> Gpus:
    """Plan GPUs that are only a number. `asked` is the value of --gpus."""
    return Gpus(FOR_TWO_TEAMS if asked is None else asked)


def real(asked: int | None, cards: list[Card]) -> Gpus:
    """Plan GPUs on real cards. `asked` is the value of --gpus.

    Fewer GPUs than cards take the first cards. More slice every card alike, as the device plugin requires.
    """
    count = max(len(cards), FOR_TWO_TEAMS) if asked is None else asked
    if count == 0:
        raise UsageError("--gpus 0 leaves the cards unused", fix="pass --simulate-gpus with it")
    if count > len(cards) and count % len(cards):
        below = count - count % len(cards)
        raise UsageError(
            f"{counted(len(cards), 'card')} cannot be sliced evenly into {count} GPUs",
            fix=f"pass --gpus {below} or --gpus {below + len(cards)}",
        )
    return Gpus(count, tuple(cards[:count]))


def spread(count: int, workers: int) -> list[range]:
    """Divide the indexes below `count` evenly among the workers.

    Each gets consecutive ones, since neighbouring cards tend to be linked.
    """
    edges = [math.ceil(count * worker / workers) for worker in range(workers + 1)]
    return [range(start, end) for start, end in pairwise(edges)]

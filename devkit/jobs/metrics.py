"""Metrics in a job's output: JSON lines, and what the trainers of TRL and NeMo-RL print."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from devkit.pod.agent.contract import TENSORBOARD_PREFIX

Point = tuple[int, dict[str, float]]  # a step and its values

TENSORBOARD = TENSORBOARD_PREFIX  # the runner adds the scalars of event files to the log, behind this

_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_RAY_WORKER = r"\(.{0,200}?pid=\d+[^)]*\) "  # Ray puts this before the lines of its workers
_PREFIX = re.compile(f"^{_RAY_WORKER}|^{re.escape(TENSORBOARD)}")
_PROGRESS_BAR = re.compile(r"\d+%\|[^|]*\| *(\d{1,18})/(\d{1,18}) \[")
_END_OF_BAR = re.compile(r"\[[\d:]{5,12}(?:<|, ).{0,500}?\] *(?=\{)")
_TRL_ENTRY = re.compile(r"'([\w/.-]+)': '?(-?(?:[\d.]+(?:e[-+]?\d+)?|nan|inf))'?[,}]")
_NEMO_STEP = re.compile(r"=+ Step (\d+)/\d+ =+")
_NEMO_ENTRY = re.compile(r"• ([A-Za-z ]+): (-?(?:\d+\.?\d*|nan|inf))\s*$")
_NEMO_NAMES = {
    "Loss": "train/loss",
    "Avg Reward": "train/reward",
    "Generation KL Error": "train/gen_kl_error",
    "Validation loss": "validation/val_loss",
    "Accuracy": "validation/accuracy",
}


class Reader:
    """Reads the logs of one run, in the order of its attempts.

    What gives no step belongs to the last step seen. Before there is one it is counted, and the count goes on
    across attempts, so that the last value reported is the last in its series.
    """

    def __init__(self) -> None:
        self.spans: list[tuple[int, int] | None] = []  # for each log, the lowest and highest step it gave
        self._count = 0

    def points(self, lines: Iterable[str]) -> Iterator[Point]:
        """Yield the metrics in the lines of one attempt's log, each with its step."""
        span: tuple[int, int] | None = None
        for step, values, is_a_step in _reports(lines):
            if step is None:
                if is_a_step:
                    self._count += 1
                yield self._count, values
            else:
                lowest, highest = span or (step, step)
                span = (min(lowest, step), max(highest, step))
                yield step, values
        self.spans.append(span)


def _reports(lines: Iterable[str]) -> Iterator[tuple[int | None, dict[str, float], bool]]:
    """For each line with metrics: the last step seen, the values, and whether to count it as a step."""
    step = None
    bar = _TrainingBar()
    for raw in lines:
        line = _PREFIX.sub("", _COLOUR.sub("", raw)).strip()
        if not line.startswith("{"):
            bar.see(line)
            if line.endswith("}") and (end := _END_OF_BAR.search(line)):  # a bar does not end its line
                line = line[end.end() :]
        values: dict[str, float] = {}
        if line.startswith(('{"', "{ ")):
            values = _json_values(line)
            own_step = values.pop("step", None)
            if own_step is not None and own_step.is_integer():
                step = int(own_step)
        elif line.startswith("{'"):
            values = _trl_values(line)
            if values and bar.total:
                step = max(step or 0, bar.position)
                bar.is_certain = True
        elif banner := _NEMO_STEP.search(line):
            step = int(banner[1])
        elif (entry := _NEMO_ENTRY.search(line)) and entry[1] in _NEMO_NAMES:
            values = {_NEMO_NAMES[entry[1]]: float(entry[2])}
        if values:
            is_trl_summary = line.startswith("{'") and "train/loss" not in values
            yield step, values, not is_trl_summary


@dataclass
class _TrainingBar:
    """Tracks TRL's step on its progress bar, and ignores the bars for loading data and evaluating."""

    position: int = 0
    total: int = 0
    is_certain: bool = False  # metrics came while it ran, so it is the bar of the training

    def see(self, line: str) -> None:
        if found := _PROGRESS_BAR.match(line):
            position, total = int(found[1]), int(found[2])
            if self.position == self.total and not self.is_certain:
                self.position, self.total = position, total
            elif total == self.total:
                self.position = max(self.position, position)


def _json_values(line: str) -> dict[str, float]:
    try:
        entries = json.loads(line).items()
        return {name: float(value) for name, value in entries if type(value) in (int, float)}
    except (ValueError, OverflowError, RecursionError):
        return {}


def _trl_values(line: str) -> dict[str, float]:
    """Named as the trainer would name them for TensorBoard."""
    try:
        entries = {name: float(value) for name, value in _TRL_ENTRY.findall(line)}
    except ValueError:
        return {}
    if "epoch" not in entries:
        return {}
    return {
        name.replace("eval_", "eval/", 1) if name.startswith("eval_") else f"train/{name}": value
        for name, value in entries.items()
    }

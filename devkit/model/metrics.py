"""Metrics in a job's output: JSON lines, and what the trainers of TRL and NeMo-RL print."""

import json
import re
from collections.abc import Iterable, Iterator

Point = tuple[int, dict[str, float]]  # a step and its values

TENSORBOARD = "[tensorboard] "  # the runner adds the scalars of event files to the log, behind this

_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_PREFIX = re.compile(r"^\(.{0,200}?pid=\d+[^)]*\) |^\[tensorboard\] ")  # Ray marks its workers' lines
_PROGRESS_BAR = re.compile(r"\s*\d+%\|[^|]*\| *(\d+)/(\d+) \[")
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


def points(lines: Iterable[str]) -> Iterator[Point]:
    """What gives no step of its own belongs to the last step seen, or is numbered from 1 if there is none."""
    step, numbered, bar_total = 0, False, None
    for raw in lines:
        line = _PREFIX.sub("", _COLOUR.sub("", raw))
        if bar := _PROGRESS_BAR.match(line):
            if bar_total in (None, bar[2]):  # later bars of another length are evaluations
                step, numbered, bar_total = max(step, int(bar[1])), True, bar[2]
            line = line[line.find("{") :] if "{" in line else ""
        values: dict[str, float] = {}
        if line.lstrip().startswith('{"') or line.startswith("{ "):
            values = _json_values(line)
            if (own := values.pop("step", None)) is not None and own.is_integer():
                step, numbered = int(own), True
        elif line.startswith("{'"):
            values = _trl_values(line)
        elif banner := _NEMO_STEP.search(line):
            step, numbered = int(banner[1]), True
        elif (entry := _NEMO_ENTRY.search(line)) and entry[1] in _NEMO_NAMES:
            values = {_NEMO_NAMES[entry[1]]: float(entry[2])}
        if values:
            if not numbered and (not line.startswith("{'") or "train/loss" in values):
                step += 1
            yield step, values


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

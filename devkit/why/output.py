"""The lines at the end of a program's output: who wrote each, and which of them can explain a failure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_BYTES_READ = 2**21  # room for a traceback from each of some hundreds of ranks
_LONGEST_LINE = 2000
_MOST_LINES_AFTER = 200  # a program that wrote more than this after an error has got past it

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)|\0")
# What Ray, torch and torchrun's --tee put before the lines of a worker.
_WRITER = re.compile(r"(\([^()]*\bpid=\d+[^()]*\) ?|\[(rank|default)\d+\]: ?)+")
_REPEATED = re.compile(r" \[repeated \d+x across cluster\].*")

# Lines that never say why a program failed.
_HARMLESS = re.compile(
    r"ulimit: open files"
    r"|^(\W{0,3}|[^a-z]{0,60}\s|\S+ \S+ |\S+ )\[?(INFO|DEBUG|SUCC|VINFO|WARNING|WARN)\b"
    r"|NCCL INFO|\b\w*Warning: |^\s*warnings\.warn|^(?i:warning|note|hint|info)\b|^\[?[IW]\d{3,4} "
    r"|^\[notice\]|^DEPRECATION"
)
# What launchers, trackers and progress bars print while a program that has failed shuts down.
_SHUTDOWN = re.compile(
    r"^(wandb: |\[devkit\] |\[tensorboard\] |\((raylet|autoscaler)|frame #\d|Exception raised from )"
    r"|^[\W_]*$|\d+%\||HYDRA_FULL_ERROR|torch/distributed/elastic|\[launch\.py:\d+"
)
# The lines with which pip wraps up, whatever went wrong.
_PIP_SUMMARY = re.compile(
    r"^\s*(error: (subprocess-exited-with-error|metadata-generation-failed|failed-wheel-build)"
    r"|(ERROR: )+(Failed (building|to build)|Could not build wheels|ResolutionImpossible)|Failed to build"
    r"|× (Encountered error|Failed to build|.* did not run successfully)|│ exit code|╰─>|note: |hint: "  # noqa: RUF001
    r"|\[end of output\]|error: command .* failed with exit)"
)
_ERROR = re.compile(
    r"\b(error|fatal|failed|cannot|denied|not found|no such|invalid)\b|\w(Error|Exception)\b|^E: |what\(\):",
    re.IGNORECASE,
)
_PROGRESS = re.compile(
    r"(?<![a-z])(step|epoch|iter|iteration|loss|reward)[\"']?[:= ]+\d"
    r"|\b(retrying|recovered|continuing|carrying on|going on|falling back|skipping|resuming)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class OutputLine:
    """A line with no terminal escapes, apart from the prefix that names its writer."""

    writer: str  # such as `[rank1]:`; empty for the command itself
    text: str

    @property
    def is_harmless(self) -> bool:
        """Whether it is a warning, a piece of information, or part of a shutdown."""
        return bool(_HARMLESS.search(self.text) or _SHUTDOWN.search(self.text))

    @property
    def is_progress(self) -> bool:
        """Whether it shows the program at work: it reports a step, or says that it goes on."""
        return not self.text.startswith(" ") and not _SHUTDOWN.search(self.text) and self._reports_work()

    def _reports_work(self) -> bool:
        is_an_error = re.match(r"[\w.]*(Error|Exception): ", self.text)  # its message may name a step
        return not is_an_error and bool(_PROGRESS.search(self.text))


def end_of(log: Path) -> str:
    """The end of a log of any size. It is empty if the log cannot be read."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _BYTES_READ))
            return file.read(_BYTES_READ).decode("utf-8-sig", errors="replace")
    except OSError:
        return ""


def split(output: str) -> list[OutputLine]:
    """Take output apart into its lines. A carriage return ends a line too."""
    lines = []
    for raw in re.split(r"\r\n|\r|\n", output):
        text = _REPEATED.sub("", _ESCAPES.sub("", raw[:_LONGEST_LINE])).rstrip()
        prefix = _WRITER.match(text)
        writer = prefix[0] if prefix else ""
        lines.append(OutputLine(writer.strip(), text[len(writer) :]))
    return lines


def since_last_progress(lines: Sequence[OutputLine]) -> list[OutputLine]:
    """The last lines, from where the program was last seen at work. It got past all that came before."""
    recent: list[OutputLine] = []
    for line in reversed(lines[-_MOST_LINES_AFTER:]):
        if line.is_progress:
            break
        recent.append(line)
    return recent[::-1]


def went_on(later: Sequence[OutputLine]) -> bool:
    """Whether these lines, which came after an error, show that the program got past it."""
    if any(line.is_progress for line in later):
        return True
    return sum(not line.is_harmless for line in later) > _MOST_LINES_AFTER


def last_words(lines: Sequence[OutputLine]) -> str:
    """The last line, unless it is harmless. An error just before harmless lines counts too."""
    written = [line for line in since_last_progress(lines) if line.text]
    telling = [line for line in written if not line.is_harmless]
    if telling and (telling[-1] is written[-1] or _ERROR.search(telling[-1].text)):
        return telling[-1].text
    return ""


def installer_error(lines: Sequence[OutputLine]) -> str:
    """The error of pip, uv, apt, git or a shell. They often follow it with advice or a summary."""
    texts = [line.text for line in lines if line.text]
    for index in reversed(range(len(texts))):
        if "╰─▶" in texts[index]:  # uv's innermost cause, which it folds over several lines
            return " ".join(texts[index:]).partition("╰─▶")[2]

    if any(re.match(r"ERROR: No matching distribution", text) for text in texts[-5:]):
        unreachable = [text for text in texts if "after connection broken by" in text]
        if unreachable and any("(from versions: none)" in text for text in texts):
            why = re.sub(r"<[^>]*>[:,] ", "", unreachable[-1].partition("broken by ")[2])
            return f"pip cannot reach its index: {why}"

    wrapped_up = any(_PIP_SUMMARY.search(text) for text in texts[-10:])
    telling = [line.text for line in lines if not line.is_harmless and not _PIP_SUMMARY.search(line.text)]
    if wrapped_up:  # a build script that ran another says only that it failed, after the other has said why
        telling = [text for text in telling if "CalledProcessError" not in text] or telling
    for text in reversed(telling if wrapped_up else telling[-3:]):
        if _ERROR.search(text):
            return text
    return last_words(lines)

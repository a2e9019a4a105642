"""Finds the Python exception that ended a program, behind those that only pass it on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from devkit.why import output
from devkit.why.output import OutputLine

_HEADER = re.compile(r"(?<!traceback : )Traceback \(most recent call last\):$|ray::.*\(\) \(pid=\d+")
_FRAME = re.compile(r'\s+File "(?P<file>.+?)", line (?P<line>\d+)(, in (?P<function>.+))?$')
_EXCEPTION = re.compile(r"(?P<name>[A-Za-z_][\w.<>]*[a-z][\w.]*)(\([\w.]+\))?(: ?(?P<message>.*))?$")
_CHAINED = re.compile(r"During handling of the above exception|The above exception was the direct cause")
_GROUP_MARGIN = re.compile(r"^ +[|+]( |$)")  # Python draws it beside the parts of an ExceptionGroup
_SURVIVED = re.compile(r"Exception ignored |Exception in thread |Error in atexit|--- Logging error")
_LIBRARY = re.compile(r"-packages/|/lib(64)?/python\d|^<frozen |^python/ray/")
_CODE_FOLDER = "/tmp/devkit/code/"  # where a pod unpacks the code that travels with a job

# Exceptions whose message goes on with the traceback of another process.
_WRAPPER = re.compile(
    r"RayTaskError|ActorDiedError|RayActorError|WorkerGroupError|TrainingFailedError|ControllerError"
    r"|ProcessRaisedException|UserCodeException|ExceptionGroup|: Caught \w+ in .*(process|thread|replica)"
)
# Exceptions that say only that a child has failed, whose own traceback came earlier.
_LAUNCHER = re.compile(r"ChildFailedError|CalledProcessError|ProcessExitedException")
# What the other ranks raise when one has died.
_PEER_DIED = re.compile(
    r"Connection (closed|reset) by (remote )?peer|Broken pipe|remote process exited|SignalException"
)
_ROOT_RANK = re.compile(r"Root Cause.*?rank +: (\d+).*?exitcode +: (-?\d+)", re.DOTALL)

_MESSAGE_LINES = 12
_NEAR = 8  # lines between a wrapper and the traceback that it holds
_PYTHON_EXIT = 1  # Python's exit code after an exception


@dataclass
class Raised:
    """One exception in the output."""

    name: str  # without its module
    message: list[str]  # its lines, and perhaps a few that only followed it
    place: str  # FILE:LINE, in the user's code if the traceback passes through any

    @property
    def headline(self) -> str:
        """The name and the first line of the message."""
        first = next((line.strip() for line in self.message if line.strip()), "")
        return f"{self.name}: {first}" if first else self.name

    @property
    def text(self) -> str:
        """The name and the whole message."""
        return f"{self.name}: " + "\n".join(self.message)


@dataclass
class ExceptionChain:
    """Exceptions of one writer that caused or hold each other."""

    writer: str
    reached_the_top: bool  # the traceback starts at the program's first frame, as an uncaught one does
    survived: bool  # Python says that it went on, as it does after an exception in a thread
    raised: list[Raised] = field(default_factory=list)
    end: int = 0  # the index of the line that names the last exception

    @property
    def causes(self) -> list[Raised]:
        """The exceptions that do more than pass another on, the first cause first."""
        return [one for one in self.raised if not _WRAPPER.search(one.headline)] or self.raised[-1:]

    @property
    def rank(self) -> int | None:
        """The rank that torch names before each line, if it does."""
        found = re.search(r"\[rank(\d+)\]", self.writer)
        return int(found[1]) if found else None

    @property
    def is_a_launchers(self) -> bool:
        """Whether it says only that a child process has failed."""
        return bool(_LAUNCHER.search(self.causes[0].name))


@dataclass(frozen=True)
class FailedRank:
    """The process that torchrun saw fail first."""

    rank: int
    exit_code: int  # below 0 for a signal


def is_library(file: str) -> bool:
    """Whether a frame's file belongs to Python or to an installed package."""
    return bool(_LIBRARY.search(file))


def short_path(file: str) -> str:
    """A file of the job's own code by its path in the user's folder, and any other by its whole path."""
    return file.removeprefix(_CODE_FOLDER)


def failed_rank(lines: Sequence[OutputLine]) -> FailedRank | None:
    """What torchrun's closing report names, if the output ends with one."""
    report = "\n".join(line.text for line in output.since_last_progress(lines))
    found = _ROOT_RANK.search(report)
    return FailedRank(int(found[1]), int(found[2])) if found else None


def exception_lines(lines: Sequence[OutputLine]) -> set[int]:
    """The index of each line that ends a chain of tracebacks."""
    return {chain.end for chain in _chains(lines)}


def fatal(lines: Sequence[OutputLine], exit_code: int = _PYTHON_EXIT) -> ExceptionChain | None:
    """The exception that ended the program, or None if it got past all that it printed."""
    latest = {chain.writer: chain for chain in _chains(lines) if not chain.survived}
    own = latest.get("")
    if own and not _was_the_end(own, lines, exit_code):
        del latest[""]
        own = None
    if own and not own.is_a_launchers:
        return own

    root = failed_rank(lines)
    if root and root.exit_code < 0:  # a signal leaves no traceback, so any that is there is another rank's
        return None
    if own:
        children = _children(lines, own, root.exit_code if root else _PYTHON_EXIT, under_torchrun=bool(root))
    else:
        children = [chain for chain in latest.values() if _was_the_end(chain, lines, exit_code)]
    if not children:
        return None if root else own

    def likelihood(chain: ExceptionChain) -> tuple[bool, bool, int]:
        is_root = root is not None and chain.rank == root.rank
        return not _PEER_DIED.search(chain.causes[0].text), is_root, -chain.end

    return max(children, key=likelihood)


def _children(
    lines: Sequence[OutputLine], launcher: ExceptionChain, exit_code: int, *, under_torchrun: bool
) -> list[ExceptionChain]:
    """The tracebacks with which a launcher's children may have ended."""
    before = lines[: launcher.end]
    found = []
    for chain in _chains(before):
        if chain.survived or chain.is_a_launchers:
            continue
        if _was_the_end(chain, _without_tracebacks(before, chain.end), exit_code):
            found.append(chain)
    if not found and under_torchrun and exit_code == _PYTHON_EXIT:
        # Ranks with no prefix share one writer, so a step after the traceback may be another rank's.
        uncaught = [chain for chain in _chains(before) if chain.reached_the_top and not chain.survived]
        found = [chain for chain in uncaught if not chain.is_a_launchers][-1:]
    latest = {chain.writer or str(chain.end): chain for chain in found}  # torchrun may have restarted a rank
    return list(latest.values())


def _without_tracebacks(lines: Sequence[OutputLine], after: int) -> list[OutputLine]:
    """The same lines, less the headers and frames that come after this index."""
    later = [line for line in lines[after + 1 :] if line.text[:1] != " " and not _HEADER.search(line.text)]
    return [*lines[: after + 1], *later]


def _was_the_end(chain: ExceptionChain, lines: Sequence[OutputLine], exit_code: int) -> bool:
    """Whether the writer did no more work after the exception."""
    later = lines[chain.end + 1 :]
    if "pid=" not in chain.writer:  # a Ray worker's error matters only if the driver stopped too
        later = [line for line in later if line.writer == chain.writer]
    if output.went_on(later):
        return False
    if chain.reached_the_top and exit_code == _PYTHON_EXIT:
        return True
    if chain.is_a_launchers or any(_WRAPPER.search(one.headline) for one in chain.raised):
        return exit_code == _PYTHON_EXIT or all(line.is_harmless for line in later)
    # The program caught it and printed it, so only a prompt exit ties it to the failure.
    more = [line for line in later if not line.is_harmless and not line.text.startswith(" ")]
    return not more or (
        exit_code == _PYTHON_EXIT and len(more) <= _MESSAGE_LINES and _has_a_long_message(chain)
    )


def _has_a_long_message(chain: ExceptionChain) -> bool:
    """Whether the last exception is of a kind whose message has several lines."""
    return bool(re.search(r"CUDA|NCCL|Error\(s\)|memory|:$", chain.raised[-1].headline))


def _chains(lines: Sequence[OutputLine]) -> list[ExceptionChain]:
    """Every chain of exceptions, in the order in which they end. Writers' lines may be mixed."""
    readers: dict[str, _TracebackReader] = {}
    for index, line in enumerate(lines):
        if line.writer not in readers:
            readers[line.writer] = _TracebackReader(line.writer)
        readers[line.writer].read(index, _GROUP_MARGIN.sub("", line.text))
    chains = [chain for reader in readers.values() for chain in reader.chains]
    return sorted(chains, key=lambda chain: chain.end)


class _TracebackReader:
    """Reads the lines of one writer."""

    def __init__(self, writer: str) -> None:
        self.chains: list[ExceptionChain] = []
        self._writer = writer
        self._frames: list[re.Match[str]] = []
        self._has_header = False
        self._continues_chain = False
        self._survived = False
        self._message: list[str] | None = None  # of the last exception, while more lines may belong to it
        self._lines_since_exception = 0
        self._previous = ""

    def read(self, index: int, text: str) -> None:
        self._lines_since_exception += 1
        frame = _FRAME.match(text)
        exception = _EXCEPTION.match(text)
        if frame:
            self._frames.append(frame)
            self._message = None
        elif exception and self._frames and (self._has_header or exception["name"].endswith("Error")):
            self._add(index, exception["name"], exception["message"] or "")
            if _HEADER.search(text):  # Ray starts the worker's traceback on the same line
                self._begin()
        elif _HEADER.search(text):
            self._begin()
        elif _CHAINED.match(text):
            self._continues_chain = True
            self._message = None
        elif self._message is not None and len(self._message) < _MESSAGE_LINES:
            self._message.append(text)
        elif not self._has_header and not text.startswith(" "):
            self._frames = []  # it was only a stack. Of exceptions, only a SyntaxError has no header.
        self._previous = text

    def _begin(self) -> None:
        if self.chains and self._lines_since_exception <= _NEAR:
            self._continues_chain |= bool(_WRAPPER.search(self.chains[-1].raised[-1].headline))
        self._survived = bool(_SURVIVED.match(self._previous))
        self._has_header = True
        self._frames = []
        self._message = None

    def _add(self, index: int, name: str, message: str) -> None:
        if not (self._continues_chain and self.chains):
            self.chains.append(ExceptionChain(self._writer, reached_the_top=False, survived=self._survived))
        chain = self.chains[-1]
        own_frames = [frame for frame in self._frames if not is_library(frame["file"])]
        frame = (own_frames or self._frames)[-1]
        self._message = [message]
        place = f"{short_path(frame['file'])}:{frame['line']}"
        chain.raised.append(Raised(name.rpartition(".")[2], self._message, place))
        chain.reached_the_top |= self._frames[0]["function"] in (None, "<module>", "_run_module_as_main")
        chain.end = index
        self._frames = []
        self._has_header = self._continues_chain = self._survived = False
        self._lines_since_exception = 0

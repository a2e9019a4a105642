"""What a failure means. Live pods and finished runs are both explained from here, so add a cause here."""

import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass

from devkit.core.diagnosis import Diagnosis, Reason, one_line
from devkit.why import output as program_output
from devkit.why import tracebacks
from devkit.why.output import OutputLine
from devkit.why.tracebacks import ExceptionChain

_SIGNAL_BASE = 128  # a shell adds this to the number of the signal that ended a program
TIMED_OUT = 124  # the exit code of a command that passed its --timeout
KILLED = 137  # the exit code after SIGKILL
HOST_MEMORY_LOW = "HostMemoryLow"  # the reason of the event by which the embedded node says it ended a pod


@dataclass(frozen=True)
class KnownError:
    """An error whose own words do not lead to its cause."""

    pattern: str  # searched for in the error that ended the program, in any case
    reason: Reason
    meaning: str
    fix: str
    about_gpus: bool = False


KNOWN_ERRORS = (
    KnownError(
        pattern=r"Failed to initialize NVML: Unknown Error",
        reason="gpu-lost",
        meaning="it lost its GPUs, as containers do when systemd reloads and /dev/char lacks NVIDIA's links",
        fix="run `nvidia-ctk system create-dev-char-symlinks --create-all` on the host, and recreate the pod",
        about_gpus=True,
    ),
    KnownError(
        pattern=r"(inotify|watcher).*too many open files",
        reason="inotify",
        meaning="the host has run out of inotify instances, which `ulimit -n` does not govern",
        fix="run `sysctl fs.inotify.max_user_instances=512` on the host",
    ),
    KnownError(
        pattern=r"object store size.*exceeds /dev/shm",
        reason="shared-memory",
        meaning="Ray's object store is larger than /dev/shm",
        fix="lower object-store-memory, or raise the memory limit or the sizeLimit of the volume at /dev/shm",
    ),
    KnownError(
        pattern=r"shm.*No space left on device|No space left on device.*shm|insufficient shared memory"
        r"|Error while (creating|attaching to) shared memory segment|out of shared memory"
        r"|unable to (write to file|allocate shared memory).*</torch_",
        reason="shared-memory",
        meaning="/dev/shm is full; unless a volume is mounted there, it has 64 MB",
        fix="mount an emptyDir with `medium: Memory` at /dev/shm, or raise its sizeLimit,"
        " which --memory sets for a run; or use fewer data loader workers",
    ),
    KnownError(
        pattern=r"CUDA (error: |failure (\d+ )?')?out of memory|CU(BLAS|DNN)_STATUS_ALLOC_FAILED"
        r"|CUDA_ERROR_OUT_OF_MEMORY|Failed to CUDA calloc",
        reason="memory",
        meaning="it ran out of GPU memory",
        fix="lower the batch size or the sequence length, or use more GPUs;"
        " on a shared card, `nvidia-smi` shows whether another job holds the memory",
        about_gpus=True,
    ),
    KnownError(
        pattern=r"Duplicate GPU detected",
        reason="crashed",
        meaning="NCCL was given the same card twice, as happens with time slices",
        fix="use the gloo backend, or give each rank a card of its own",
    ),
    KnownError(
        pattern=r"invalid device ordinal",
        reason="crashed",
        meaning="it asked for a card that its pod does not have; time slices of one card count as one",
        fix="start one process for each card, or take the device LOCAL_RANK % torch.cuda.device_count()",
    ),
    KnownError(
        pattern=r"Failed to find C compiler",
        reason="crashed",
        meaning="Triton found no C compiler",
        fix="install gcc in the job's image, or on the host if the job runs in embedded's own image",
    ),
    KnownError(
        pattern=r"killed due to the node running low on memory",
        reason="memory",
        meaning="Ray ended a task, because its pod was running out of memory",
        fix="raise the memory limit of the pods, or run fewer tasks in each",
    ),
    KnownError(
        pattern=r"\b(_?Array)?MemoryError\b|DefaultCPUAllocator: (can't allocate|not enough) memory"
        r"|std::bad_alloc|Cannot allocate memory",
        reason="memory",
        meaning="it ran out of host memory, which is not the GPU's",
        fix="raise --memory, or load less at once",
    ),
    KnownError(
        pattern=r"Watchdog caught collective operation timeout|NCCL.*(timed out|timeout)",
        reason="crashed",
        meaning="an NCCL collective timed out, so some rank never joined it",
        fix="check that every rank makes the same collective calls; while it hangs, `devkit why` shows"
        " where each one is",
    ),
    KnownError(
        pattern=r"NCCL error|nccl(System|Internal|Remote|UnhandledCuda)Error|ncclInvalid(Usage|Argument)",
        reason="crashed",
        meaning="NCCL failed",
        fix="run it again with --env NCCL_DEBUG=INFO, and read the first NCCL WARN line",
    ),
)


def known_error(cause: str, output: str) -> Diagnosis | None:
    """Add to `cause` the meaning of a well-known error, if the output has one."""
    error = _recognise(output)
    if not error:
        return None
    return Diagnosis(error.reason, f"{cause}: {error.meaning}", error.fix, error.about_gpus)


def by_output(cause: str, output: str, fix: str) -> Diagnosis:
    """Add to `cause` the error that ended a container, or else its last line, unless that is harmless."""
    lines = program_output.split(output)
    found = by_error(cause, lines, fix)
    if found:
        return found
    last_line = last_words(lines)
    return Diagnosis("crashed", f"{cause}: {last_line}" if last_line else cause, fix)


def by_error(cause: str, lines: Sequence[OutputLine], fix: str, exit_code: int = 1) -> Diagnosis | None:
    """Add to `cause` the exception or the well-known error that ended a program, if its output has one."""
    chain = None if signal_of(exit_code) else tracebacks.fatal(lines, exit_code)
    if chain:
        return _by_exception(cause, chain, lines, fix)

    rank = tracebacks.failed_rank(lines)
    if rank and rank.exit_code < 0:
        cause += f"; rank {rank.rank} was killed by {signal_of(_SIGNAL_BASE - rank.exit_code) or 'a signal'}"
    elif rank:
        cause += f"; rank {rank.rank} exited with status {rank.exit_code}"
    errors = _errors_at_the_end(lines)
    for known in KNOWN_ERRORS:
        for line in errors:
            if re.search(known.pattern, line, re.IGNORECASE):
                explained = f"{cause}: {known.meaning} ({one_line(line)})"
                return Diagnosis(known.reason, explained, known.fix, known.about_gpus)
    return Diagnosis("crashed", cause, fix) if rank else None


def last_words(lines: Sequence[OutputLine]) -> str:
    """What a program that raised no exception said last, unless that is harmless or an error it survived."""
    survived = {lines[index].text for index in tracebacks.exception_lines(lines)}
    words = program_output.last_words(lines)
    return "" if words in survived else one_line(words)


def signal_of(exit_code: int) -> str | None:
    """The signal that an exit code stands for, such as SIGSEGV for 139."""
    try:
        return signal.Signals(exit_code - _SIGNAL_BASE).name
    except ValueError:
        return None


def _by_exception(cause: str, chain: ExceptionChain, lines: Sequence[OutputLine], fix: str) -> Diagnosis:
    first, last = chain.causes[0], chain.causes[-1]
    who = "" if chain.rank is None else f" on rank {chain.rank}"
    story = f"{one_line(first.headline)}, at {one_line(first.place)}{who}"
    if last.headline != first.headline:
        story += f"; that led to {one_line(last.headline)}, at {one_line(last.place)}"

    evidence = "\n".join(one.text for one in chain.causes)
    if "nccl" in evidence.lower():  # the exception is vague, and NCCL's own warning has the reason
        warnings = [line.text for line in program_output.since_last_progress(lines) if _is_nccls(line)]
        evidence = "\n".join([evidence, *warnings])
    known = _recognise(evidence)
    if known:
        return Diagnosis(known.reason, f"{cause}: {known.meaning}: {story}", known.fix, known.about_gpus)
    return Diagnosis("crashed", f"{cause}: {story}", fix)


def _errors_at_the_end(lines: Sequence[OutputLine]) -> list[str]:
    """The last lines that may be errors. Those of a traceback are left out: the program got past it."""
    recent = program_output.since_last_progress(lines)
    caught = tracebacks.exception_lines(recent)
    return [
        line.text
        for index, line in enumerate(recent)
        if index not in caught
        and not line.text.startswith("    ")
        and (_is_nccls(line) or not line.is_harmless)
    ]


def _is_nccls(line: OutputLine) -> bool:
    return "NCCL WARN" in line.text


def _recognise(text: str) -> KnownError | None:
    return next((error for error in KNOWN_ERRORS if re.search(error.pattern, text, re.IGNORECASE)), None)


def host_memory_low(cause: str) -> Diagnosis:
    """The diagnosis of a job that the node ended to keep the host from running out of memory."""
    return Diagnosis("memory", cause, "free memory on the host, or make the job use less")

"""The one door to other programs: argument lists, a deadline on each, and failures fit to paste."""

import contextlib
import os
import shlex
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from devkit.core import scope, threads
from devkit.core.errors import DevkitError
from devkit.core.units import show_seconds

Argv = Sequence[str | Path]

_running: set[int] = set()


class ProgramFailed(DevkitError):
    def __init__(self, argv: Argv, how: str, output: str = "") -> None:
        tail = "".join(f"\n  {line}" for line in output.strip().splitlines()[-15:])
        super().__init__(
            f"{Path(argv[0]).name} {how}{':' if tail else ''}{tail}",
            fix=f"remove the cause and try again; the command was: {shlex.join(map(str, argv))}",
        )
        self.output = output


def run(
    argv: Argv,
    *,
    timeout: float,
    env: Mapping[str, str | Path] | None = None,
    cwd: Path | None = None,
    stdin: str = "",
) -> str:
    """Run a program to its end and return its stdout. `env` adds to the caller's environment."""
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=pipe, cwd=cwd, env=_environ(env), start_new_session=True
        )
    except OSError as error:
        raise ProgramFailed(argv, f"did not start: {error.strerror}") from error
    _running.add(process.pid)
    with process:
        try:
            streams = process.communicate(stdin.encode(), timeout)
        except subprocess.TimeoutExpired as error:
            raise ProgramFailed(argv, f"did not finish in {show_seconds(timeout)}") from error
        finally:
            _running.discard(process.pid)
            if process.returncode is None:
                _kill_group(process.pid)
    output, errors = (stream.decode(errors="replace") for stream in streams)
    if process.returncode:
        raise ProgramFailed(argv, f"exited with status {process.returncode}", errors or output)
    return output


def stop_all() -> None:
    """End the programs that other threads are waiting for, with their children."""
    for pid in list(_running):
        _kill_group(pid)


def detach(argv: Argv, *, log: Path, keep_fds: Sequence[int] = ()) -> subprocess.Popen[bytes]:
    """Start a program that outlives this one and its terminal."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd="/",
            env=_environ(None),
            pass_fds=keep_fds,
            start_new_session=True,
        )
    threads.start(process.wait)  # or a caller that lives on gets a ResourceWarning, and later a zombie
    return process


def become(argv: Argv, *, env: Mapping[str, str | Path]) -> None:
    """Replace this process, handing over the terminal and the exit status."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(argv[0], [str(word) for word in argv], _environ(env))


def _environ(extra: Mapping[str, str | Path] | None) -> dict[str, str]:
    return {**scope.current().variables, **{key: str(value) for key, value in (extra or {}).items()}}


def _kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)

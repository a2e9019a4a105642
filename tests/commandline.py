"""Runs devkit's command line for a test: in the test's own process where it can, which saves the imports."""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
from unittest import mock

from devkit.cli import app
from tests.manual import reference

# Python and the consoles read variables such as these once, as the process starts.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TERM", "COLUMNS", "FORCE_COLOR", "NO_COLOR", "_DEVKIT_COMPLETE")
# `kubectl` and `shell` replace their process, and `--verbose` sets up the process's logging.
_TAKE_THE_PROCESS = {"kubectl", "shell", "--verbose", "-v"}


def run(*args, code=0, env=None, stdin="", timeout=600, own_process=False):
    """Run `devkit ARGS`, insist on the exit code `code` (None accepts any), and return what it printed.

    Pass `own_process=True` if the process itself is the subject. `timeout` limits only such a process.
    """
    words = [str(arg) for arg in args]
    variables = {name: str(value) for name, value in (env or {}).items()}
    if own_process or _needs_own_process(words, variables):
        done = _in_new_process(words, variables, stdin, timeout)
    else:
        done = _in_this_process(words, variables, stdin)
    assert code in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert code != 2 or "Traceback" not in done.stderr, done.stderr
    _check_keys_are_documented(words, done.stdout)
    return done


def _check_keys_are_documented(words, stdout):
    if "--json" in words and words[0] in reference.results() and stdout.startswith("{\n"):
        lacking = reference.undocumented(words[0], json.JSONDecoder().raw_decode(stdout)[0])
        assert not lacking, f"tests/manual/reference.py lacks these keys of {words[0]}: {sorted(lacking)}"


def _needs_own_process(words, variables):
    if _TAKE_THE_PROCESS.intersection(words):
        return True
    return any(name.startswith(_READ_AT_START) for name in variables)


def _in_new_process(words, variables, stdin, timeout):
    return subprocess.run(
        [sys.executable, "-m", "devkit", *words],
        env=os.environ | variables,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def _in_this_process(words, variables, stdin):
    stdout, stderr = _stream(), _stream()
    on_sigterm = signal.getsignal(signal.SIGTERM)
    code = 0
    with (
        mock.patch.dict(os.environ, variables),
        mock.patch.multiple(sys, argv=["devkit", *words], stdin=_stream(stdin)),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        try:
            app.main()
        except SystemExit as ending:
            code = ending.code or 0
        finally:
            signal.signal(signal.SIGTERM, on_sigterm)
    return subprocess.CompletedProcess(words, code, _text_of(stdout), _text_of(stderr))


def _stream(text=""):
    """A text stream with bytes below it, as the standard ones have."""
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", "backslashreplace", write_through=True)


def _text_of(stream):
    return stream.buffer.getvalue().decode()

import gc
import warnings
from pathlib import Path

import psutil
import pytest

from devkit.system import programs


def test_a_failure_keeps_the_output_and_a_command_fit_to_paste():
    with pytest.raises(programs.ProgramFailed, match="sh exited with status 3:\n  a b") as failure:
        programs.run(["sh", "-c", 'echo "$0" >&2; exit 3', "a b"], timeout=30)
    assert failure.value.fix.endswith("exit 3' 'a b'")


def test_a_program_past_its_deadline_is_ended_with_its_children():
    with pytest.raises(programs.ProgramFailed, match="did not finish"):
        programs.run(["sh", "-c", "sleep 600 & echo $! >child; wait"], timeout=1)
    try:
        child = psutil.Process(int(Path("child").read_text()))
        assert child.status() == psutil.STATUS_ZOMBIE or not psutil.wait_procs([child], timeout=30)[1]
    except psutil.NoSuchProcess:
        pass


def test_a_detached_program_may_be_forgotten_without_a_warning():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pid = programs.detach(["sleep", "600"], log=Path("log")).pid
        gc.collect()
    psutil.Process(pid).kill()
    assert not [warning for warning in caught if f"subprocess {pid} " in str(warning.message)]

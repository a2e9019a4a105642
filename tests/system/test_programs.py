import gc
import logging
import os
import queue
import warnings
from pathlib import Path

import psutil
import pytest

from devkit.core import scope, threads
from devkit.core.errors import DevkitError
from devkit.core.progress import Progress
from devkit.stack import install
from devkit.system import programs
from devkit.system.cache import store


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


class Waiter:
    """A program in another thread, which runs until `release` is called."""

    def __init__(self, name):
        self.name, self._outcome = name, queue.Queue()
        os.mkfifo(f"{name}.started")
        os.mkfifo(f"{name}.go")

    def run(self):
        try:
            script = 'echo >"$0.started"; read word <"$0.go"; echo finished'
            self._outcome.put(programs.run(["sh", "-c", script, self.name], timeout=60).strip())
        except programs.ProgramFailed as error:
            self._outcome.put(error.problem)

    def wait_until_started(self):
        Path(f"{self.name}.started").read_text()

    def release(self):
        Path(f"{self.name}.go").write_text("go\n")

    def outcome(self):
        return self._outcome.get(timeout=60)


def fail_an_install_of_tools(own):
    def fail(folder):
        own.wait_until_started()
        raise DevkitError("broken", fix="none")

    makers = {"slow": lambda folder: own.run(), "broken": fail}
    with pytest.raises(DevkitError, match="broken"):
        store.ensure([store.Item(name, "", name, 1, 0, make) for name, make in makers.items()], Progress())


def interrupt_an_install_of_releases(own):
    def work(group):
        if group == ["slow"]:
            return own.run()
        own.wait_until_started()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        install._side_by_side(work, [["interrupted"], ["slow"]])


@pytest.mark.parametrize("give_up", [fail_an_install_of_tools, interrupt_an_install_of_releases])
def test_giving_up_ends_ones_own_programs_and_no_others(give_up, tmp_path, monkeypatch):
    monkeypatch.setenv("DEVKIT_CACHE", str(tmp_path / "cache"))
    own, bystander = Waiter("own"), Waiter("bystander")
    threads.start(bystander.run)
    bystander.wait_until_started()

    give_up(own)

    assert own.outcome() == "sh exited with status -9"
    bystander.release()
    assert bystander.outcome() == "finished"


def test_threads_that_install_releases_run_programs_with_the_sessions_variables():
    seen = []

    def work(group):
        seen.append(programs.run(["/bin/sh", "-c", "echo $WHOSE"], timeout=30))

    with scope.entered(scope.Scope(Path("devkit.yaml"), {"WHOSE": "mine"})):
        install._side_by_side(work, [[], []])
    assert seen == ["mine\n", "mine\n"]


def test_the_log_has_each_program_but_not_its_input_variables_or_kubectls_arguments(caplog):
    caplog.set_level(logging.DEBUG, "devkit")
    Path("kubectl").symlink_to("/bin/true")

    programs.run(["cat", "-u"], stdin="hunter2", env={"TOKEN": "hunter2"}, timeout=30)
    programs.run(["./kubectl", "create", "secret", "--from-literal=a=hunter2"], timeout=30)

    assert caplog.messages[:2] == ["running cat -u", "cat exited with status 0"]
    assert "kubectl exited" in caplog.text and "hunter2" not in caplog.text


def test_a_program_is_looked_for_on_the_sessions_path(tmp_path):
    (tmp_path / "only-here").touch(0o755)
    assert programs.find("only-here") is None
    with scope.entered(scope.Scope(Path("devkit.yaml"), {"PATH": str(tmp_path)})):
        assert programs.find("only-here") == str(tmp_path / "only-here")

"""The runner on a real full disk: a small tmpfs, in a mount namespace of the test's own."""

import json
import subprocess

import pytest

from tests.pod.agent import scripted_runner

FILL = 'cat /dev/zero >"$RUN/filler"'


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (f"{FILL}; seq 100000; sleep 600", "the disk is full, so its output could not be saved"),
        (f"{FILL}; seq 5000", "the disk is full, so its output could not be saved"),
        (f"echo saving; sleep 0.5; {FILL}", "the disk is full, with no room for the run"),
    ],
    ids=["it goes on", "it succeeds", "it fails"],
)
def test_a_full_disk_fails_the_attempt_and_is_named(agent, folders, command, reason):
    script = 'mount -t tmpfs -o size=256k none "$RUN"; "$@" >/dev/null; cat "$RUN/logs/attempt-1.json"'
    runner = [*scripted_runner.ARGV, "bash", "-c", command]
    done = subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *runner],
        env=scripted_runner.environment(agent) | {"RUN": str(folders.run)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    record = json.loads(done.stdout)
    assert record["exit_code"] and record["reason"].startswith(reason)
    assert "Traceback" not in done.stderr

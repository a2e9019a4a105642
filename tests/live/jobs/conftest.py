import json
from pathlib import Path

import pytest


@pytest.fixture
def submit(cluster, namespace, devkit):
    """Run `devkit submit --json` in the test's namespace, and return its object with the job's `log`."""

    def run(*args, code=0, queue="team-a", **options):
        done = devkit(
            "submit", "--json", "--queue", queue, "--namespace", namespace, *args, code=code, **options
        )
        return json.loads(done.stdout) | {"log": done.stderr} if done.stdout else done.stderr

    return run


@pytest.fixture
def script():
    """Write main.py in the working folder, and return the command that runs it."""

    def write(text):
        Path("main.py").write_text(text)
        return ["--", "python", "main.py"]

    return write

"""For `devkit test sandbox`: sends the job's sandbox good code and bad, and reports what came of each."""

import json
import os
import socket
import subprocess
import sys
import time
from typing import Any

from . import gym_client

URL = "http://{NEMO_SKILLS_SANDBOX_HOST}:{NEMO_SKILLS_SANDBOX_PORT}/execute"
TIMEOUT = 2
TESTS = {"3 4": "7", "-1 1": "0"}  # an input, and the right output
HOG = "held = [bytearray(2**26) for _ in range({pieces})]; print('held')"


def execute(code: str, stdin: str = "", timeout: float = 60) -> dict[str, Any]:
    request = {"generated_code": code, "language": "python3", "std_input": stdin, "timeout": timeout}
    return gym_client.fetch(URL.format(**os.environ), request, timeout=10 * timeout + 5)


def reward(code: str) -> float:
    """The share of the tests that the code passes."""
    return sum(execute(code, given)["stdout"].strip() == wanted for given, wanted in TESTS.items()) / len(
        TESTS
    )


def main() -> None:
    seen = {
        "right_code": reward("print(sum(map(int, input().split())))"),
        "wrong_code": reward("print(max(map(int, input().split())))"),
    }
    began = time.monotonic()
    seen["loop_stopped"] = execute("while True: pass", timeout=TIMEOUT)["process_status"] == "timeout"
    seen["loop_seconds"] = round(time.monotonic() - began, 1)
    seen["hog_held"] = "held" in execute(HOG.format(pieces=32))["stdout"]
    seen["modest_held"] = "held" in execute(HOG.format(pieces=2))["stdout"]

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        connect = f"import socket; socket.create_connection({listener.getsockname()!r}, 5)"
        execute(connect)
        seen["reached_from_inside"] = _has_a_caller(listener)
        subprocess.run([sys.executable, "-c", connect], check=True)
        seen["reached_from_outside"] = _has_a_caller(listener)

    look = "import os, sys; print(any(map(os.access, sys.stdin.read().split(), [os.R_OK] * 2)), *os.environ)"
    private = f"{os.environ['DEVKIT_RUN_DIR']} /var/run/secrets/kubernetes.io/serviceaccount/token"
    has_files, *variables = execute(look, private)["stdout"].split()
    seen["saw_the_job"] = has_files != "False" or "RAY_AUTH_TOKEN" in variables
    print(json.dumps({f"sandbox/{name}": float(value) for name, value in seen.items()}))


def _has_a_caller(listener: socket.socket) -> bool:
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return False
    return True


if __name__ == "__main__":
    main()

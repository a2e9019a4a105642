"""An agent in a page: the model writes Python, the sandbox runs it, and what it prints is scored."""

import argparse
import json
import os
import time
from pathlib import Path

import ray
import requests

TASKS = {
    "17 times 23": 391,
    "1234 plus 4321": 5555,
    "1000 minus 358": 642,
    "48 times 52": 2496,
    "999 plus 999": 1998,
    "7 times 143": 1001,
}
PROMPT = """# 2 plus 3
print(2 + 3)
# 9 minus 4
print(9 - 4)
# 6 times 7
print(6 * 7)
# {task}
"""


@ray.remote(num_cpus=0.5)
def roll_out(task: str, temperature: float) -> dict:
    """Returns a row in NeMo Gym's format, which `devkit report` reads."""
    prompt, started = PROMPT.format(task=task), time.time()
    request = {"prompt": prompt, "temperature": temperature, "max_tokens": 24, "stop": ["\n"]}
    reply = requests.post(
        f"{os.environ['OPENAI_BASE_URL']}/completions", json={"model": os.environ["DEVKIT_MODEL"], **request}
    ).json()
    (choice,), usage = reply["choices"], reply["usage"]
    call = {
        "started_at": started,
        "completed_at": time.time(),
        "tokens_in": usage["prompt_tokens"],
        "tokens_out": usage["completion_tokens"],
        "finish_reason": choice["finish_reason"],
    }
    sandbox = "http://{NEMO_SKILLS_SANDBOX_HOST}:{NEMO_SKILLS_SANDBOX_PORT}/execute".format(**os.environ)
    ran = requests.post(sandbox, json={"generated_code": choice["text"], "language": "python", "timeout": 5})
    printed = ran.json()["stdout"].strip()
    print(f"{task}: {choice['text']} prints {printed}")
    return {
        "instance_id": task,
        "responses_create_params": {"input": prompt},
        "response": {"output": [{"type": "message", "content": choice["text"]}]},
        "reward": float(printed == str(TASKS[task])),
        "ng_model_call_capture": {"calls": [call]},
    }


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--temperature", type=float, default=0)
parser.add_argument("--repeats", type=int, default=1)
options = parser.parse_args()

rows = ray.get([roll_out.remote(task, options.temperature) for task in list(TASKS) * options.repeats])
folder = Path(os.environ["DEVKIT_RUN_DIR"], "rollouts")
folder.mkdir(exist_ok=True)
(folder / "rollouts.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))

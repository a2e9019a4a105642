"""The NeMo-RL presets, with a small driver in NeMo-RL's place, under the Ray of its image."""

from pathlib import Path

import pytest

from devkit.clusters.profile import WORKLOAD_IMAGE
from devkit.core import pins
from devkit.system import programs
from devkit.system.cache import workload as cached

pytestmark = pytest.mark.full

# It asks of Ray what NeMo-RL v0.7.0 does, in the same order.
DRIVER = """
import json, os, sys
import ray
from ray.util.placement_group import placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

settings = dict(word.split("=", 1) for word in sys.argv if "=" in word)
gpus = int(settings["cluster.gpus_per_node"])
if "--config" in sys.argv:
    config = sys.argv[sys.argv.index("--config") + 1]
    print("inherits", open(os.path.join(os.path.dirname(config), open(config).read().split()[1])).read())
else:
    assert int(settings["policy.train_global_batch_size"]) % gpus == 0

ray.init(address="auto", runtime_env={"env_vars": dict(os.environ)})
cpus = 2 if "grpo" in sys.argv[0] else 1
assert ray.cluster_resources()["CPU"] >= cpus * gpus, "Not enough CPUs available"
for_ranks = placement_group([{"CPU": cpus, "GPU": 1}] * gpus, strategy="PACK")
ray.get(for_ranks.ready(), timeout=60)
ray.get(placement_group([{"CPU": 1}], strategy="STRICT_SPREAD").ready(), timeout=15)  # to build environments

@ray.remote(num_gpus=1 / cpus, num_cpus=0)
class Rank:
    def card(self):
        return ray.get_gpu_ids()[0]

places = [PlacementGroupSchedulingStrategy(for_ranks, index) for index in range(gpus)]
ranks = [Rank.options(scheduling_strategy=place).remote() for place in places]
print("ray", ray.__version__, "cards", sorted(map(int, ray.get([rank.card.remote() for rank in ranks]))))
print(json.dumps({"step": 3, "train/loss": 1}))
"""


@pytest.fixture(scope="module")
def its_environment(devkit_cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nemo")
    workload = cached.item().path / "bin"
    programs.run([workload / "python", "-m", "venv", "--without-pip", folder / "venv"], timeout=120)
    ray = f"ray[default]=={pins.table()['nemo_rl']['ray']}"
    install = [
        "pip",
        "install",
        "--no-cache",
        "--compile-bytecode",
        "--python",
        folder / "venv/bin/python",
        ray,
    ]
    programs.run([workload / "uv", *install], timeout=900)
    (folder / "checkout/examples").mkdir(parents=True)
    for script in ("run_sft.py", "run_grpo.py"):
        (folder / "checkout/examples" / script).write_text(DRIVER)
    return [
        *("--image", WORKLOAD_IMAGE, "--venv", folder / "venv", "--mount", f"{folder}/checkout:/opt/nemo-rl"),
        *("--env=RAY_ENABLE_UV_RUN_RUNTIME_ENV=0", "--gpus=2"),
    ]


def test_sft_meets_its_bound(submit, its_environment):
    result = submit("--preset=nemo-rl-sft", *its_environment)
    assert f"ray {pins.table()['nemo_rl']['ray']} cards [0, 1]" in result["log"]
    assert [verdict["met"] for verdict in result["verdicts"]] == [True]


def test_grpo_finds_a_config_of_the_users_and_its_parent_beside_other_code(submit, its_environment):
    Path("code").mkdir()
    Path("recipes").mkdir()
    Path("base.yaml").write_text("seed: 7")
    Path("recipes/mine.yaml").write_text("defaults: ../base.yaml")
    result = submit("--preset=nemo-rl-grpo", "--config=recipes/mine.yaml", "--code=code", *its_environment)
    assert "inherits seed: 7" in result["log"] and "cards [0, 1]" in result["log"]


@pytest.mark.parametrize(
    ("variable", "error"),
    [
        ("RAY_OVERRIDE_JOB_RUNTIME_ENV=0", "Failed to merge the Job's runtime env"),
        ("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO=1", "IndexError"),
    ],
)
def test_control_it_fails_with_rays_own_defaults(submit, its_environment, variable, error):
    result = submit("--preset=nemo-rl-sft", "--env", variable, "--timeout=40s", *its_environment, code=1)
    assert error in result["log"]


def test_control_it_waits_in_vain_with_one_cpu_for_each_gpu(submit, its_environment):
    settings = ["cluster.gpus_per_node=2", "policy.train_global_batch_size=2"]
    result = submit(
        "--driver", *its_environment, "python", "/opt/nemo-rl/examples/run_sft.py", *settings, code=1
    )
    assert "GetTimeoutError" in result["log"]

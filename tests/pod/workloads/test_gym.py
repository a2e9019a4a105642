import socket
import time

import pytest

from devkit.core import paths
from devkit.pod.workloads import serving
from devkit.pod.workloads.gym import Config, Gym
from devkit.pod.workloads.gym_client import GymClient, GymError


@pytest.fixture
def serve():
    servers = []

    def start(routes):
        servers.append(serving.serve(routes, "127.0.0.1", 0))
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize(
    ("config", "rewards"),
    [
        (Config(), [1, 1, 0, 0]),
        (Config(match="exact"), [1, 0, 0, 0]),
        (Config(match="contains", ignore_case=True), [1, 1, 1, 0]),
    ],
)
def test_the_gym_scores_as_configured_and_counts(serve, config, rewards):
    url = serve(Gym(config).routes())
    client = GymClient(lambda: url)
    assert [
        client.verify("Home:", text, expected_answer="Rome") for text in (" Rome", "Rome.", "in rome", "")
    ] == rewards
    assert client.statistics()["requests"] == client.verified == 4


def test_the_example_config_shows_the_defaults():
    assert Config.read(paths.SHIPPED / "manifests/gym-config.yaml") == Config()


@pytest.mark.parametrize("text", ["prot: 1", "port: one", "match: fuzzy", "- port", "{"])
def test_a_bad_config_is_refused(tmp_path, text):
    (tmp_path / "gym.yaml").write_text(text)
    with pytest.raises(SystemExit, match=r"gym\.yaml"):
        Config.read(tmp_path / "gym.yaml")


def test_a_gym_that_moved_is_found_again(serve):
    addresses = iter([closed_port(), serve(Gym(Config()).routes())])
    assert GymClient(lambda: next(addresses), pauses=[0]).verify("", "Rome", expected_answer="Rome") == 1


def test_a_gym_that_is_down_or_slow_is_retried_and_then_an_error(serve, capsys):
    slow = serve({"POST /verify": lambda _: time.sleep(0.5) or {"reward": 1}})
    for url in (closed_port(), slow):
        with pytest.raises(GymError, match="failed 3 times"):
            GymClient(lambda url=url: url, timeout=0.05, pauses=[0, 0]).verify("", "")
        assert capsys.readouterr().out.count("trying again") == 2


@pytest.mark.parametrize(
    "answer", [{}, {"reward": None}, {"reward": float("nan")}, {"reward": 0, "failure_kind": "judge"}]
)
def test_an_answer_with_no_reward_is_never_a_reward_of_zero(serve, answer):
    url = serve({"POST /verify": lambda _: answer})
    with pytest.raises(GymError, match="gave no reward"):
        GymClient(lambda: url).verify("", "")


def test_a_request_that_the_gym_refuses_is_not_retried(serve):
    url = serve(Gym(Config()).routes())
    with pytest.raises(GymError, match=r"refused the request \(422\).*expected_answer"):
        GymClient(lambda: url).verify("", "Rome")

import pytest

from devkit.pod.workloads.ranks import card_of


@pytest.mark.parametrize(
    ("gpu", "cards", "card"),
    [("1", 1, "0"), ("1", 2, "1"), ("3", 2, "1"), ("1", 0, "1"), ("GPU-8f2c", 1, "GPU-8f2c")],
)
def test_a_rank_gets_a_card_that_its_pod_has(gpu, cards, card):
    assert card_of(gpu, cards) == card

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devkit.core.errors import UsageError
from devkit.system import gpus


def cards(count):
    return [gpus.Card(index, f"GPU-{index}", "H100", "580.1", "9.0") for index in range(count)]


@pytest.mark.parametrize(
    ("there", "asked", "count", "used", "slices"),
    [(1, None, 2, 1, 2), (1, 1, 1, 1, 1), (4, None, 4, 4, 1), (4, 3, 3, 3, 1), (2, 8, 8, 2, 4)],
)
def test_cards_are_sliced_when_more_gpus_are_wanted(there, asked, count, used, slices):
    plan = gpus.real(asked, cards(there))
    assert (plan.count, len(plan.cards), plan.slices) == (count, used, slices)
    assert any("share its memory" in note for note in plan.notes) == (slices > 1)


@pytest.mark.parametrize(("asked", "fix"), [(5, "--gpus 4 or --gpus 6"), (0, "--simulate-gpus")])
def test_a_count_that_the_cards_cannot_give_is_refused(asked, fix):
    with pytest.raises(UsageError) as caught:
        gpus.real(asked, cards(2))
    assert fix in caught.value.fix


@given(st.integers(0, 64), st.integers(1, 9))
def test_spreading_deals_everything_once_and_evenly(count, workers):
    shares = gpus.spread(count, workers)
    assert [at for share in shares for at in share] == list(range(count))
    assert len(shares) == workers
    assert len(shares[0]) == max(map(len, shares)) <= min(map(len, shares)) + 1

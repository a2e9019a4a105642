"""The methods of Session that need no cluster: `plan` of a file, and `lint`."""

import pytest

from devkit import Session, UsageError
from devkit.clusters.builders import queue
from devkit.core import documents


@pytest.fixture
def tree(tmp_path):
    """Writes a file with these queues and quotas."""

    def write(name, **quotas):
        file = tmp_path / name
        file.write_text(documents.dump(*(queue(name, quota=quota) for name, quota in quotas.items())))
        return file

    return write


def test_a_plan_lends_what_an_idle_queue_leaves(tree):
    plan = Session().plan(tree("new.yaml", a=2, b=2), gpus=4, demand={"a": 6})
    busy, idle = plan.queues
    assert (busy.fair_share, busy.borrowed, busy.short) == (4, 2, 2)
    assert idle.fair_share == 0
    assert not plan.demand_assumed


def test_a_plan_compares_two_trees(tree):
    plan = Session().plan(tree("new.yaml", a=4), gpus=4, against=tree("old.yaml", a=1, b=3))
    assert [(share.name, share.change) for share in plan.queues] == [("a", 3)]
    assert [(gone.name, gone.old_fair_share) for gone in plan.removed] == [("b", 3)]
    assert plan.demand_assumed


def test_a_plan_of_a_file_refuses_the_options_of_a_job(tree):
    with pytest.raises(UsageError, match="--pods has no meaning with FILE"):
        Session().plan(tree("new.yaml", a=4), gpus=4, pods=2)


def test_lint_returns_its_findings(tree):
    assert Session().lint(tree("good.yaml", a=1)).findings == []
    result = Session().lint([tree("bad.yaml", a=-2)])
    assert result.checked == 1
    assert [error.fix for error in result.errors] == ["write -1 for unlimited"]

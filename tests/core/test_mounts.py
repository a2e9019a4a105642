import pytest

from devkit.core import mounts
from devkit.core.errors import UsageError


def test_a_folder_keeps_its_path_unless_given_another(tmp_path):
    for name in ("mé data", "a:b"):
        (tmp_path / name).mkdir()
    assert mounts.parse(["mé data:/data/", "a:b"]) == {
        "/data": f"{tmp_path}/mé data",
        f"{tmp_path}/a:b": f"{tmp_path}/a:b",
    }


@pytest.mark.parametrize(
    ("texts", "problem"),
    [
        (["nowhere"], "not a folder"),
        ([":/data"], "not a folder"),
        ([".:data"], "cannot mount at 'data'"),
        ([".:/data/../etc"], "cannot mount at"),
        ([".:/"], "overlaps"),
        ([".:/usr/src"], "overlaps /usr"),
        ([".:/data", ".:/data/inner"], "overlaps /data"),
    ],
)
def test_a_mount_that_cannot_work_is_refused(texts, problem):
    with pytest.raises(UsageError, match=problem):
        mounts.parse(texts)

import pytest

from devkit.core.errors import DevkitError
from devkit.system.cache import golang, store

# Stands in for Go on a network that loses the first few of its DNS queries.
GO = """#!/bin/sh
echo "$1" >>"$CALLS"
if [ "$(wc -l <"$CALLS")" -le "$LOST" ]; then
  echo "dial tcp: lookup proxy.example: i/o timeout" >&2
  exit 1
fi
"""


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Build a package while `lost` queries go missing, and return the verbs that Go was run with."""
    program = golang.toolchain().path / "go/bin/go"
    program.parent.mkdir(parents=True)
    program.write_text(GO)
    program.chmod(0o755)
    monkeypatch.setattr(store, "RETRY_PAUSES", (0, 0))

    def run(lost):
        golang.build(["./tool"], tmp_path, env={"CALLS": tmp_path / "calls", "LOST": str(lost)})
        return (tmp_path / "calls").read_text().split()

    return run


@pytest.mark.parametrize("lost", [0, 1, 2])
def test_a_build_outlasts_a_download_that_fails(build, lost):
    assert build(lost) == ["list"] * (lost + 1) + ["build"]


def test_a_download_that_keeps_failing_is_named_with_its_cause(build):
    with pytest.raises(DevkitError, match=r"cannot download the Go modules: dial tcp.*i/o timeout"):
        build(3)

"""Telling a chart's CRDs from its manifest, and writing them to a server that is short of time."""

from unittest.mock import Mock

import pytest

from devkit.stack import crds
from devkit.stack.helmfile import Release
from devkit.system.api import ApiError

RELEASE = Release("stack", "monitoring", "", "1.0.0", "prometheus", True)


@pytest.mark.parametrize(
    ("source", "applied_by_devkit"),
    [
        ("stack/crds/a.yaml", True),
        ("stack/charts/crds/crds/a.yaml", True),
        ("stack/charts/crds/templates/a.yaml", False),
        ("stack/templates/crds/a.yaml", False),
    ],
)
def test_only_a_crds_folder_is_taken_from_helm(source, applied_by_devkit):
    file = f"---\n# Source: {source}\n---\nkind: First\nstatus: {{}}\n---\nkind: Second\n"
    rest = "---\n# Source: stack/templates/b.yaml\nkind: Deployment\n"

    expected = ([{"kind": "First"}, {"kind": "Second"}], rest) if applied_by_devkit else ([], file + rest)
    assert crds.split(file + rest, RELEASE) == expected


def test_a_write_is_repeated_after_a_timeout_and_not_after_a_refusal():
    kube = Mock()
    kube.apply.side_effect = [ApiError(504, "Timeout"), {"kind": "stored"}, ApiError(422, "invalid"), {}]

    assert crds.write(kube, {}) == {"kind": "stored"}
    with pytest.raises(ApiError, match="invalid"):
        crds.write(kube, {})

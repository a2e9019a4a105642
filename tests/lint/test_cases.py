"""Faults that users of KAI and KubeRay have reported, and their valid neighbours."""

import csv
import re
from pathlib import Path

import pytest

from devkit import Session
from devkit.core.manifests import read_manifests
from devkit.lint import lint

CASES = Path(__file__).parents[1] / "cases" / "lint"
ROWS = list(csv.DictReader((CASES / "expected.tsv").read_text().splitlines(), delimiter="\t"))
FIELD_ROWS = list(csv.DictReader((CASES / "field/expected.tsv").read_text().splitlines(), delimiter="\t"))


@pytest.mark.parametrize("plugin", [True, False])
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["file"])
def test_verdict(row, plugin):
    findings = lint(read_manifests([CASES / row["file"]]), kuberay_plugin=plugin)
    if row["verdict"] == "ok" or (row["file"] == "11-default-submitter.yaml" and not plugin):
        assert findings == []
    else:
        assert {finding.severity for finding in findings} == {row["verdict"]}
        assert all(re.search(row["regex"], finding.message, re.IGNORECASE) for finding in findings)


@pytest.mark.parametrize("row", FIELD_ROWS, ids=lambda row: row["file"])
def test_a_reported_fault_gives_one_finding(row):
    (finding,) = Session().lint(CASES / "field" / row["file"]).findings
    assert finding.severity == row["verdict"]
    assert re.search(row["regex"], f"{finding.message} {finding.fix}", re.IGNORECASE)

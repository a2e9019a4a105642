"""The manual keeps up with the code."""

import re
from pathlib import Path

import pytest

from tests.manual import reference

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", ROOT / "SETUP.md", *ROOT.glob("docs/*.md")])
LONGEST_CELL = 200


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.text(), "run scripts/reference"


def test_a_key_that_the_reference_lacks_is_noticed():
    printed = {"jobs": [{"name": "a", "colour": "red"}], "total": 1}
    assert reference.undocumented("jobs", printed) == {".jobs[].colour", ".total"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        file = page.parent / path if path else page
        assert file.exists() and (not anchor or anchor in anchors(file)), target


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_cell_of_a_table_holds_a_paragraph(page):
    rows = re.findall(r"(?m)^\|.*", re.sub(r"\]\([^)]+\)", "", prose(page)))
    assert [cell for row in rows for cell in re.split(r"(?<!\\)\|", row) if len(cell) > LONGEST_CELL] == []


def test_the_readme_leads_to_every_page():
    assert [
        page.name for page in ROOT.glob("docs/*.md") if page.name not in (ROOT / "README.md").read_text()
    ] == []

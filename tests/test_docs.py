"""The manual's tables and links."""

import re

import pytest
from inflection import parameterize

from benchmarks.tables import DOCS, RESULTS, with_tables
from diet_core.utils.paths import ROOT

PAGES = [*DOCS, ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "assets" / "README.md"]


def test_the_tables_are_those_of_the_result_files_and_each_stands_once():
    manual = "".join(page.read_text("utf-8") for page in DOCS)
    assert with_tables(manual) == manual
    shown = re.findall(r"<!-- table: (\w+) -->", manual)
    assert sorted(shown) == sorted(["origins", *(path.stem for path in RESULTS.glob("*.json"))])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [parameterize(heading.replace("'", "")) for heading in headings]

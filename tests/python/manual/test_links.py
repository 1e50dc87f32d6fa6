"""The manual's links lead somewhere, and its lists are whole."""

import re

import pytest
from command import ROOT
from pages import PAGES, prose_of


def links_of(page):
    """The file and the anchor of each relative link."""
    without_code = re.sub(r"`[^`]*`", "", prose_of(page))
    for target in re.findall(r"\]\(([^)\s]+)\)", without_code):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for file, anchor in links_of(page):
        assert file.exists()
        assert not anchor or anchor in anchors_of(file)


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert set(others) - {file for file, _ in links_of(readme)} == set()


def test_the_reference_names_every_function_and_class():
    headers = "".join(file.read_text() for file in (ROOT / "include/jitney").glob("*.h"))
    headers = re.sub(r"namespace detail \{.*?// namespace detail|//[^\n]*", "", headers, flags=re.DOTALL)
    functions = re.findall(r"^(?:\[\[nodiscard]] )?\w[^(=\n]* (\w+)\(", headers, re.MULTILINE)
    types = re.findall(
        r"^(?:class|struct|enum class|using) (?:JITNEY_API )?(\w+) [{:=]", headers, re.MULTILINE
    )
    declared = {name for name in functions + types if not name.startswith("jitney_")}  # those are C's
    assert declared - set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text())) == set()

"""The manual stays true to the code."""

import re
from pathlib import Path

import pytest

from sparsight.methods.table import METHODS
from sparsight.training.recipe import Recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
# The examples of these pages read the user's own files.
NEED_FILES = ("files.md", "evaluate.md", "astronomy.md", "lab.md")


@every_page
def test_links_lead_to_files_and_headings(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], target


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=page.name)
        for page in PAGES
        if page.name not in NEED_FILES
        for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    ],
)
def test_python_examples_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    assert "ss" in names


@pytest.mark.parametrize(("page", "names"), [("methods.md", METHODS), ("training.md", Recipe.model_fields)])
def test_every_method_and_recipe_key_is_documented(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if f"`{name}`" not in text and name != "settings"] == []

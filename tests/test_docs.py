"""The manual stays true to the code."""

import re
import tomllib
from pathlib import Path
from unittest import mock

import pytest

from sparsight.instruments.kinds import KINDS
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
    # An example may register a kind of instrument, which other tests must not see.
    with mock.patch.dict(KINDS):
        exec(code, names := {"__name__": "example"})
    assert "ss" in names


@pytest.mark.parametrize(("page", "names"), [("methods.md", METHODS), ("training.md", Recipe.model_fields)])
def test_every_method_and_recipe_key_is_documented(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if f"`{name}`" not in text and name != "settings"] == []


def test_the_layers_are_documented_in_their_order():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    layers = [name for layer in contracts[0]["layers"][1:] for name in layer.split(" | ")]
    section = (ROOT / "docs" / "architecture.md").read_text().partition("## Layers")[2]
    first_column = "".join(re.findall(r"^\|([^|]*)", section, re.MULTILINE))
    assert re.findall(r"`(\w+)`", first_column) == layers

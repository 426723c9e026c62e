"""What docs/frameworks.md says agrees with what `make test-recipes` runs. These tests install nothing."""

import json
import re

import pytest
from docs.pages import text
from recipes.catalogue import CODE, FOLDER, RECIPES

PAGE = text("docs/frameworks.md")


def pins(file):
    if file.suffix == ".json":
        return json.loads(file.read_text())["dependencies"].items()
    return [line.split("==") for line in file.read_text().splitlines()]


def test_every_block_and_environment_is_run():
    assert {name for recipe in RECIPES.values() for name in recipe.blocks} == CODE.keys()
    environments = {file.stem for file in (FOLDER / "requirements").iterdir()}
    assert {recipe.environment for recipe in RECIPES.values()} == environments


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_the_page_gives_each_variable_that_a_recipe_is_run_with(recipe):
    for variable in recipe.variables:
        name, value = variable.split("=")
        assert f"`{variable}`" in PAGE or (name in PAGE and f"set to `{value}`" in PAGE)


def test_the_page_names_the_pinned_versions():
    pinned = [pin for file in (FOLDER / "requirements").iterdir() for pin in pins(file)]
    named = re.findall(r"`([@\w/-]+)`\s\((\d[\w.]*)\)", PAGE)
    assert len(named) > 20
    for package, version in named:
        assert any(name == package and f"{pin}.".startswith(f"{version}.") for name, pin in pinned), package

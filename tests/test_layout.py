import ast
import re

import nbformat
import pytest
import toys

import carakit as ck

LEVELS = {"data": 1, "runs": 1, "cara": 2, "victim": 2, "bias": 3, "defence": 4, "autonlp": 4, "study": 5}
LEVELS |= {"planning": 6}
PACKAGE = toys.REPOSITORY / "carakit"


@pytest.mark.parametrize("part", LEVELS)
def test_imports_point_one_way(part):
    nodes = [node for path in (PACKAGE / part).rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    imported = {module.split(".")[1] for module in modules if module.startswith("carakit.")}
    assert imported
    assert not {other for other in imported - {part} if LEVELS.get(other, 0) >= LEVELS[part]}


def test_every_public_name_can_be_imported():
    assert [getattr(ck, name).__name__ for name in ck.__all__] == ck.__all__


@pytest.mark.parametrize("path", sorted((toys.REPOSITORY / "notebooks").glob("*.ipynb")), ids=lambda path: path.name)
def test_notebooks_are_committed_without_outputs(path):
    assert not any(cell.get("outputs") for cell in nbformat.read(path, 4).cells)


def test_every_link_in_the_docs_leads_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    broken = []
    for page in [toys.REPOSITORY / "README.md", *toys.REPOSITORY.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []

"""Imports run one way, in the order that docs/architecture.md gives. Those inside functions count too."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
FILES = {
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "src" / "hornbeam").rglob("*.py")
}


def imported_by(path):
    found = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in FILES else node.module for name in names}
    return found & FILES.keys()


IMPORTS = {module: imported_by(path) for module, path in FILES.items()}


def part_of(module):
    """The folder or top-level file that a module is in."""
    return f"{module}.__init__".split(".")[1]


def documented_order():
    section = (ROOT / "docs" / "architecture.md").read_text("utf-8").split("## Folders")[1].split("\n## ")[0]
    first_cells = "".join(re.findall(r"^\|(.*?)\|", section, re.MULTILINE))
    return re.findall(r"`(\w+)(?:/|\.py)`", first_cells)


def test_every_part_has_one_place_in_the_order():
    assert sorted(documented_order()) == sorted(set(map(part_of, FILES)))


def test_a_part_imports_only_those_listed_before_it():
    place = {part: number for number, part in enumerate(documented_order())}
    upward = [
        f"{module} imports {other}"
        for module, others in IMPORTS.items()
        for other in others
        if place[part_of(other)] > place[part_of(module)]
    ]
    assert not upward


def test_no_modules_import_each_other():
    assert set(TopologicalSorter(IMPORTS).static_order()) == set(FILES)

"""A new version of Numba can break only what one module takes from it."""

import ast
import re
from pathlib import Path

import hornbeam
from hornbeam.runtime.jit import numba_internals

INTERNALS = Path(numba_internals.__file__)
NUMBA_MODULE = re.compile(r"numba(\.\w+)+")
OTHERS = {
    path: ast.parse(path.read_bytes()) for path in Path(hornbeam.__file__).parent.rglob("*.py") if path != INTERNALS
}


def numba_modules_in(tree):
    """Those that it imports, and those that it names in a string, as ``import_module`` takes them."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names.append(node.module)
        elif isinstance(node, ast.Constant) and NUMBA_MODULE.fullmatch(str(node.value)):
            names.append(node.value)
    return [name for name in names if name.split(".")[0] == "numba"]


def private_attributes_in(tree, context):
    return {
        node.attr
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        and re.fullmatch(r"_[A-Za-z]\w*", node.attr)
        and isinstance(node.ctx, context)
    }


def test_only_one_module_imports_numba():
    assert numba_modules_in(ast.parse(INTERNALS.read_bytes()))
    assert [path.name for path, tree in OTHERS.items() if numba_modules_in(tree)] == []


def test_the_compiler_reads_no_private_attribute_but_its_own():
    trees = [tree for path, tree in OTHERS.items() if INTERNALS.parents[1] in path.parents]
    read = set().union(*(private_attributes_in(tree, ast.Load) for tree in trees))
    own = set().union(*(private_attributes_in(tree, ast.Store) for tree in trees))
    own |= {node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    assert read - own == set()

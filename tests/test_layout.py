"""The package's shape. `lint-imports` checks its layers."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "pipeline/once"


def nodes():
    for path in sorted([*PACKAGE.rglob("*.py"), *(ROOT / "stages").rglob("*.py")]):
        for node in ast.walk(ast.parse(path.read_bytes())):
            yield path, node


def test_few_modules_lie_loose():
    assert len(list(PACKAGE.glob("*.py"))) <= 4


def test_each_public_class_has_a_docstring():
    classes = [(path, node) for path, node in nodes() if isinstance(node, ast.ClassDef)]
    bare = [
        (path.name, node.name)
        for path, node in classes
        if node.name[0] != "_" and not ast.get_docstring(node)
    ]
    assert classes and not bare


def test_only_commands_print():
    printing = {path for path, node in nodes() if isinstance(node, ast.Name) and node.id == "print"}
    assert {path.parent for path in printing} == {PACKAGE / "cli"}

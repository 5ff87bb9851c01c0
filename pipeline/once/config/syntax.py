"""What a Python module does, apart from how it is written: a hash of its syntax tree, and its imports."""

import ast
import hashlib
from collections.abc import Iterator


def tree_digest(tree: ast.AST) -> str:
    """A hash that ignores comments, docstrings and formatting, and is the same on every version of Python."""
    return hashlib.sha256(_spell(tree).encode()).hexdigest()


def imported_names(node: ast.AST) -> Iterator[str]:
    """The dotted names that are imported, also inside functions. Relative ones start with their dots."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        parent = "." * node.level + (f"{node.module}." if node.module else "")
        yield from (parent + alias.name for alias in node.names)
    elif isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        for child in node.orelse:
            yield from imported_names(child)
    elif not isinstance(node, ast.expr):
        for part in ast.iter_child_nodes(node):
            yield from imported_names(part)


def _spell(node: object) -> str:
    """Unlike `ast.dump`, this leaves out empty fields, which newer versions of Python add."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):  # Python 3.12 pads some f-strings with empty pieces
        return f"f({','.join(piece for piece in map(_spell, node.values) if piece != ascii(''))})"
    if isinstance(node, ast.AST):
        fields = [(name, _spell(value)) for name, value in sorted(ast.iter_fields(node)) if value is not None]
        return f"{type(node).__name__}({','.join(f'{name}={text}' for name, text in fields if text != '[]')})"
    if isinstance(node, list):
        return f"[{','.join(_spell(each) for each in node if not _does_nothing(each))}]"
    return ascii(node)


def _does_nothing(node: object) -> bool:
    """Whether the node is a docstring, `...` or `pass`."""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))

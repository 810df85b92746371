"""What keeps the source readable: each class name once, and a docstring on every module and class."""

import ast
from collections import Counter

from harness import REPOSITORY

TREES = {path: ast.parse(path.read_bytes()) for path in sorted((REPOSITORY / "src").rglob("*.py"))}
CLASSES = [(path, node) for path, tree in TREES.items() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]


def test_each_class_name_is_used_once():
    counts = Counter(node.name for _, node in CLASSES)
    assert len(counts) > 100
    assert [name for name, count in counts.items() if count > 1] == []


def test_every_module_and_class_says_what_it_is():
    modules = [path.name for path, tree in TREES.items() if not ast.get_docstring(tree)]
    classes = [f"{path.name}: {node.name}" for path, node in CLASSES if not ast.get_docstring(node)]
    assert modules + classes == []

"""What import-linter cannot see: branches on the name of a task, and names that stand twice."""

import ast
from collections import Counter
from pathlib import Path
from typing import get_args

import streaming_bls
from streaming_bls.settings.learning import TaskName

NODES = [
    (path, node)
    for path in Path(streaming_bls.__file__).parent.rglob("*.py")
    for node in ast.walk(ast.parse(path.read_bytes()))
]


def test_no_code_compares_anything_with_the_name_of_a_task():
    found = [
        f"{path}:{node.lineno}"
        for path, node in NODES
        if isinstance(node, ast.Compare)
        for part in ast.walk(node)
        if isinstance(part, ast.Constant) and part.value in get_args(TaskName)
    ]
    assert not found


def test_a_class_name_means_one_thing():
    names = Counter(node.name for _, node in NODES if isinstance(node, ast.ClassDef))
    assert not [name for name, count in names.items() if count > 1]

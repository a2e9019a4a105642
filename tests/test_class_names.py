import ast
from collections import defaultdict

from devkit.core import paths


def test_one_class_name_means_one_thing():
    places = defaultdict(list)
    for file in paths.PACKAGE.rglob("*.py"):
        for node in ast.parse(file.read_text("utf-8")).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                places[node.name].append(str(file.relative_to(paths.PACKAGE)))
    assert {name: files for name, files in places.items() if len(files) > 1} == {}

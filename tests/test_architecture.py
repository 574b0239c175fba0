"""Imports point only one way, as docs/architecture.md lists the packages, and no front end reads a private field."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import uncrumple

ROOT = Path(uncrumple.__file__).parent
LAYERS = [
    *("_jit", "_bits", "_files", "_extras", "_progress", "_limits", "_arrays", "topology", "_neighbors", "_denoise"),
    *("_data", "_structure", "_layout", "nn", "metrics", "_estimators", "datasets", "_io", "plot", "report", "tl"),
    *("_tuning", "_cli"),
]
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_text("utf-8"))
    for path in ROOT.rglob("*.py")
    if path != ROOT / "__init__.py"
}


def imported_by(module):
    """Also inside functions, and for types alone."""
    found = set()
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "uncrumple":
            parent = node.module.partition(".")[2]
            for name in (f"{parent}.{alias.name}".lstrip(".") for alias in node.names):
                found.add(name if name in TREES else parent or uncrumple._HOMES.get(name, ""))
    return found - {""}


def test_there_is_no_import_cycle():
    assert len(list(TopologicalSorter({name: imported_by(name) for name in TREES}).static_order())) == len(TREES)


def test_imports_point_to_earlier_packages():
    def layer(module):
        return LAYERS.index(module.partition(".")[0])

    assert not [(module, other) for module in TREES for other in imported_by(module) if layer(other) > layer(module)]


def test_front_ends_read_no_private_field_of_another_object():
    front_ends = LAYERS[LAYERS.index("_io") :]
    assert not [
        (module, node.attr)
        for module, tree in TREES.items()
        if module.partition(".")[0] in front_ends
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.startswith("__")
        and node.attr not in ("_replace", "_asdict")
        and getattr(node.value, "id", None) not in ("self", "cls")
    ]

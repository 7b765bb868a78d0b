"""Imports point one way. docs/development.md has the picture."""

import ast
import graphlib
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import dimred_gpu

ROOT = Path(dimred_gpu.__file__).parent
LAYERS = "_cli plot io _estimators _solvers _selection _data _text _summaries _settings _backend".split()  # noqa: SIM905
PATHS = {".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path for path in ROOT.rglob("*.py")}
TREES = {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in PATHS.items()}


def imports_of(module, for_typing=True):
    """Wherever they stand in the file, inside functions too."""

    def walk(node):
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING" and not for_typing:
            return
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            for alias in node.names:
                named = f"{source}.{alias.name}"
                yield named if {named, f"{named}.__init__"} & set(PATHS) else source
        for child in ast.iter_child_nodes(node):
            yield from walk(child)

    return {f"{name}.__init__" if f"{name}.__init__" in PATHS else name for name in walk(TREES[module])}


def depth(module):
    """The small modules at the top of the package, such as the errors, lie below every layer."""
    layer = module.split(".")[1]
    return LAYERS.index(layer) if layer in LAYERS else len(LAYERS)


def test_every_package_is_a_layer():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(LAYERS) - {"_settings"}


def test_imports_point_down():
    upward = [
        (module, target)
        for module in PATHS.keys() - {"dimred_gpu.__init__"}
        for target in imports_of(module) & PATHS.keys()
        if depth(target) < depth(module)
    ]
    assert upward == []


def test_no_import_cycle():
    graph = {module: imports_of(module, for_typing=False) & PATHS.keys() for module in PATHS}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(PATHS)


def users_of(*libraries):
    return {module for module in PATHS if {name.partition(".")[0] for name in imports_of(module)} & set(libraries)}


def test_only_the_backend_imports_cupy_or_numba():
    assert {module.split(".")[1] for module in users_of("cupy", "cupyx", "numba", "llvmlite")} == {"_backend"}


def test_algorithms_do_not_know_the_kind_of_input():
    kinds = {f"dimred_gpu._data.{name}" for name in ("dataset", "parts", "arrays", "cluster", "dask_collections")}
    algorithms = [module for module in PATHS if module.split(".")[1] in ("_estimators", "_solvers", "_selection")]
    assert [module for module in algorithms if imports_of(module) & kinds or module in users_of("dask")] == []


def test_one_name_means_one_class():
    names = Counter(node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []

"""The import contracts hold and can fail, and the tests keep out of the package's private parts."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import turnkeeper

ROOT = Path(__file__).parents[1]
PACKAGE = Path(turnkeeper.__file__).parent


def lint_imports(folder, planted):
    """What import-linter says of a copy of the package, with `planted` appended to its files."""
    pytest.importorskip("importlinter")
    shutil.copytree(PACKAGE, folder / "turnkeeper", ignore=shutil.ignore_patterns("__pycache__"))
    for name, line in planted.items():
        with open(folder / "turnkeeper" / name, "a") as file:
            print(line, file=file)
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache", "--config", ROOT / "pyproject.toml"]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return ran.returncode, " ".join(ran.stdout.split())


def test_the_import_contracts_hold(tmp_path):
    code, report = lint_imports(tmp_path, {})
    assert code == 0, report


def test_the_import_contracts_catch_an_upward_import_and_a_module_with_no_place(tmp_path):
    planted = {
        "events.py": "import turnkeeper.session",
        "actors/delivery.py": "import turnkeeper.actors.router.actor",
        "models/rules/queue.py": "import turnkeeper.models.store.batch",
        "stray.py": "",
        "actors/stray.py": "",
    }
    code, report = lint_imports(tmp_path, planted)
    assert code == 1
    for finding in (
        "turnkeeper.events is not allowed to import turnkeeper.session",
        "turnkeeper.actors.delivery is not allowed to import turnkeeper.actors.router",
        "turnkeeper.models.rules is not allowed to import turnkeeper.models.store",
        "- turnkeeper.stray",
        "- turnkeeper.actors.stray",
    ):
        assert finding in report


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def defined(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node.id if isinstance(node, ast.Name) else node.attr


@pytest.fixture(scope="module")
def our_private_names():
    """Those that the package defines. Another library's, such as peewee's `_meta`, are not among them."""
    names = {path.stem for path in PACKAGE.rglob("*")}.union(*map(defined, PACKAGE.rglob("*.py")))
    return set(filter(is_private, names))


def reached(source):
    """The line and the name of all that `source` imports from the package, or gets from anything but `self`."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=ast.Name(id="self" | "cls")):
                paths = []
            case ast.Attribute(attr=name):
                paths = [name]
            case ast.Import() | ast.ImportFrom():
                paths = [f"{getattr(node, 'module', '')}.{each.name}" for each in node.names]
                paths = [path for path in paths if "turnkeeper" in path]
            case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called)) if called.endswith("attr"):
                paths = [str(each.value) for each in node.args[:2] if isinstance(each, ast.Constant)]
            case _:
                paths = []
        yield from ((node.lineno, name) for path in paths for name in path.split("."))


def modules(package):
    """Only packages are entered, so what is installed beside the tests, such as Node and its modules, is left out."""
    yield from package.glob("*.py")
    for marker in package.glob("*/__init__.py"):
        yield from modules(marker.parent)


def test_no_test_reaches_a_private_name(our_private_names):
    found = [
        f"{path.relative_to(ROOT)}:{line}: {name}"
        for path in modules(ROOT / "tests")
        for line, name in reached(path.read_text())
        if name in our_private_names and f"def {name}(" not in path.read_text()  # a helper may have one of its own
    ]
    assert found == []


@pytest.mark.parametrize(
    "source",
    [
        "host._inner",
        "import turnkeeper._engine.engine",
        "from turnkeeper._engine.engine import Engine",
        "from turnkeeper import _services",
        "monkeypatch.setattr(turn, '_serve', None)",
        "monkeypatch.setattr('turnkeeper._engine.seams.current', None)",
    ],
)
def test_each_way_to_reach_a_private_name_is_seen(our_private_names, source):
    assert {name for _, name in reached(source)} & our_private_names

"""What a function's code is, for telling whether it changed.

That is the statements of its module that it can reach, and the whole of every first-party module that those import.
Comments, docstrings and layout do not count.
"""

from __future__ import annotations

import ast
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from quality_pipeline.project.decorators import MARK

_TOOLKIT = Path(__file__).resolve().parents[1]
_INSTALLED = {Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")}
_CLOCK = {"now", "today", "utcnow", "time_ns"}
_OUTSIDE = {"open", "environ", "getenv", "urlopen", "requests", "httpx", "connect", "open_store", "listdir", "glob"}
_READERS = ("read_", "scan_")

# A module's source as it was when first seen: editing the file does not change the code that is running.
_sources: WeakKeyDictionary[ModuleType, ast.Module] = WeakKeyDictionary()


@dataclass(frozen=True)
class Code:
    """`volatile_reason` says why equal code and inputs may give another result."""

    digest: str
    volatile_reason: str | None = None
    imports: frozenset[str] = frozenset()


def code_of(function: Callable[..., Any], root: Path) -> Code:
    """Modules under `root` are first-party, and so are any that are not installed packages."""
    plain = inspect.unwrap(function)
    module = sys.modules.get(plain.__module__)
    try:
        file = Path(inspect.getfile(plain)).resolve()
        body = _parse(file, module).body
        line = plain.__code__.co_firstlineno
        own = [node for node in body if _first_line(node) <= line <= (node.end_lineno or 0)]
        statements = _reachable(body, own, vars(module))
        trees = [*statements, *_imported(statements, file, plain.__module__, root, {file})]
    except (OSError, TypeError, SyntaxError, AttributeError):
        return Code("", "its source code cannot be read")
    # Functions from one factory differ only in these.
    used = {node.id for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Name)}
    values = [plain.__globals__.get(name) for name in sorted(used) if not name.startswith("__")]
    values += [cell.cell_contents for cell in plain.__closure__ or ()]
    constants = [value for value in values if isinstance(value, str | int | float)]
    text = "\n".join([*map(ast.dump, trees), repr(constants)])
    return Code(hashlib.sha256(text.encode()).hexdigest(), _volatile_reason(trees), _top_modules(trees))


def code_of_script(script: ast.Module, file: Path, root: Path) -> Code:
    """Of statements that run in `file`'s folder, and so import the modules beside it by their bare names."""
    trees = [script, *_imported([script], file, "", root, {file}, file.parent)]
    text = "\n".join(map(ast.dump, trees))
    return Code(hashlib.sha256(text.encode()).hexdigest(), _volatile_reason(trees), _top_modules(trees))


def _top_modules(trees: Iterable[ast.AST]) -> frozenset[str]:
    nodes = [node for tree in trees for node in ast.walk(tree)]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    return frozenset(name.partition(".")[0] for name in names)


def _first_line(node: ast.stmt) -> int:
    return min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])


def _parse(file: Path, module: ModuleType | None) -> ast.Module:
    if module and module in _sources:
        return _sources[module]
    tree = ast.parse(file.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    if module:
        _sources[module] = tree
    return tree


def _defines(node: ast.stmt, namespace: dict[str, Any]) -> set[str]:
    """The names that a statement binds, if binding them is all that it does."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name} if not node.decorator_list or hasattr(namespace.get(node.name), MARK) else set()
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in node.names} - {"*"}
    if isinstance(node, ast.Assign | ast.AnnAssign) and not any(isinstance(n, ast.Call) for n in ast.walk(node)):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return (
            {t.id for t in targets if isinstance(t, ast.Name)}
            if all(isinstance(t, ast.Name) for t in targets)
            else set()
        )
    return set()


def _reachable(body: list[ast.stmt], own: list[ast.stmt], namespace: dict[str, Any]) -> list[ast.stmt]:
    defined = {node: _defines(node, namespace) for node in body}
    kept = set(own) | {node for node in body if not defined[node]}
    names: set[str] = set()
    new = kept
    while new:
        names |= {node.id for statement in new for node in ast.walk(statement) if isinstance(node, ast.Name)}
        new = {node for node in body if node not in kept and defined[node] & names}
        kept = kept | new
    return [_narrowed(node, names) for node in body if node in kept]


def _narrowed(node: ast.stmt, names: set[str]) -> ast.stmt:
    if not isinstance(node, ast.ImportFrom):
        return node
    used = [alias for alias in node.names if (alias.asname or alias.name) in names or alias.name == "*"]
    return ast.ImportFrom(node.module, used, node.level)


def _imported(
    trees: Iterable[ast.AST], file: Path, name: str, root: Path, seen: set[Path], beside: Path | None = None
) -> Iterator[ast.Module]:
    package = name if file.name == "__init__.py" else name.rpartition(".")[0]
    for module in (module for tree in trees for module in _imports(tree, package)):
        found = _locate(module, beside)
        if found and found not in seen and _is_first_party(found, root):
            seen.add(found)
            tree = _parse(found, None if beside else sys.modules.get(module))
            yield tree
            yield from _imported([tree], found, module, root, seen, beside)


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            base = ".".join(filter(None, (above, node.module)))
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _locate(module: str, beside: Path | None) -> Path | None:
    """A module's file, found without running anything: a function may import it only when it is called."""
    top, *rest = module.split(".")
    spec = PathFinder.find_spec(top, [str(beside)]) if top and beside else None
    spec = spec or getattr(sys.modules.get(top), "__spec__", None) or (PathFinder.find_spec(top) if top else None)
    if not spec:
        return None
    bases = [Path(folder, *rest) for folder in spec.submodule_search_locations or ()]
    files = [file for base in bases for file in (base / "__init__.py", base.with_name(base.name + ".py"))]
    if not rest:
        files = [Path(spec.origin)] if spec.origin and spec.origin.endswith(".py") else []
    return next((file.resolve() for file in files if file.is_file()), None)


def _is_first_party(file: Path, root: Path) -> bool:
    installed = [folder for folder in (*_INSTALLED, _TOOLKIT) if file.is_relative_to(folder)]
    if "site-packages" in file.parts and "site-packages" not in root.parts:
        return False
    return not installed or (file.is_relative_to(root) and all(root.is_relative_to(folder) for folder in installed))


def _volatile_reason(trees: Iterable[ast.AST]) -> str | None:
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Call):
            called = ast.unparse(node.func)
            last = called.rpartition(".")[2]
            words = {argument.value for argument in node.args if isinstance(argument, ast.Constant)}
            if last in _CLOCK or called in ("time", "time.time") or words & {"now", "today"}:
                return "it reads the clock"
            if last.startswith(_READERS) or _OUTSIDE & {last, called.partition(".")[0]}:
                return "it reads from outside the pipeline"
        elif isinstance(node, ast.Attribute) and node.attr == "environ":
            return "it reads from outside the pipeline"
    return None

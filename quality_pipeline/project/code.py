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
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from quality_pipeline.project.decorators import MARK
from quality_pipeline.project.purity import PuritySearch
from quality_pipeline.project.source_modules import SourceModule, imported_module

TOOLKIT = Path(__file__).resolve().parents[1]
_INSTALLED = {Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")}

# A module's source as it was when first seen: editing the file does not change the code that is running.
_sources: WeakKeyDictionary[ModuleType, SourceModule] = WeakKeyDictionary()
# An upgrade of the toolkit itself rebuilds nothing.
_UNVERSIONED = sys.stdlib_module_names | {"quality_pipeline"}


@dataclass(frozen=True)
class Code:
    """What is known of a function's or notebook's source code.

    `digest` changes when the code does. `volatile_reason` says why equal code and inputs may give another result.
    `imports` are the top-level modules that it imports.
    """

    digest: str
    volatile_reason: str | None = None
    imports: frozenset[str] = frozenset()


def code_of(
    function: Callable[..., Any], root: Path, *, takes_handle: bool = False, takes_context: bool = False
) -> Code:
    """Modules under `root` are first-party, and so are any that are not installed packages."""
    plain = inspect.unwrap(function)
    module = sys.modules.get(plain.__module__)
    try:
        file = Path(inspect.getfile(plain)).resolve()
        source = _parse(file, plain.__module__, module)
        line = plain.__code__.co_firstlineno
        own = [node for node in source.tree.body if _first_line(node) <= line <= (node.end_lineno or 0)]
        statements = _reachable(source.tree.body, own, vars(module))
        imported = dict(_imported(statements, source.package, root, {file}))
    except (OSError, TypeError, SyntaxError, AttributeError):
        return Code("", "its source code cannot be read")
    # Functions from one factory differ only in these.
    used = {node.id for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Name)}
    values = [plain.__globals__.get(name) for name in sorted(used) if not name.startswith("__")]
    values += [cell.cell_contents for cell in plain.__closure__ or ()]
    constants = [value for value in values if isinstance(value, str | int | float)]
    trees = [*statements, *(other.tree for other in imported.values())]

    # The statement that gives the function its name shows what a factory or wrapper was called with.
    named = [node for name, value in vars(module).items() if value is function for node in source.deciding(name)]
    reason = PuritySearch(imported, takes_handle, takes_context).volatile_reason(source, [*own, *named])
    if not own or (not named and _has_hidden_values(function)):
        reason = reason or "it is made by other code, from values that cannot be followed"
    return _code(trees, source.package, reason, repr(constants))


def code_of_script(script: ast.Module, given: Iterable[str], file: Path, root: Path) -> Code:
    """Of statements that run in `file`'s folder with the variables `given`, and import its modules by bare name."""
    imported = dict(_imported([script], "", root, {file}, file.parent))
    trees = [script, *(other.tree for other in imported.values())]
    variables = [node for name in given for node in ast.parse(f"{name} = None").body]
    source = SourceModule(ast.Module([*variables, *script.body], []), "")
    reason = PuritySearch(imported, script=source).volatile_reason(source, source.tree.body)
    return _code(trees, "", reason)


def _code(trees: Sequence[ast.AST], package: str, volatile_reason: str | None, *constants: str) -> Code:
    text = "\n".join([*map(ast.dump, trees), *constants])
    imports = {name.partition(".")[0] for tree in trees for name in _imports(tree, package)}
    return Code(
        hashlib.sha256(text.encode()).hexdigest(), volatile_reason, frozenset(imports - {package.split(".")[0]})
    )


def _has_hidden_values(function: Any) -> bool:
    """Whether a wrapper or factory gave the function anything but the constants that its digest holds."""
    if hasattr(function, "__wrapped__"):
        return True
    cells = (cell.cell_contents for cell in function.__closure__ or ())
    defaults = function.__defaults__ or function.__kwdefaults__
    return bool(defaults) or not all(isinstance(value, str | int | float | None) for value in cells)


def _first_line(node: ast.stmt) -> int:
    return min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])


def _parse(file: Path, name: str, module: ModuleType | None) -> SourceModule:
    if module and module in _sources:
        return _sources[module]
    tree = ast.parse(file.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    source = SourceModule(tree, name if file.name == "__init__.py" else name.rpartition(".")[0])
    if module:
        _sources[module] = source
    return source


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
    trees: Iterable[ast.AST], package: str, root: Path, seen: set[Path], beside: Path | None = None
) -> Iterator[tuple[str, SourceModule]]:
    """The first-party modules that `trees` import, however indirectly, by name."""
    for name in (name for tree in trees for name in _imports(tree, package)):
        found = _locate(name, beside)
        if found and found not in seen and is_first_party(found, root):
            seen.add(found)
            source = _parse(found, name, None if beside else sys.modules.get(name))
            yield name, source
            yield from _imported([source.tree], source.package, root, seen, beside)


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = imported_module(node, package)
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


def is_first_party(file: Path, root: Path) -> bool:
    installed = [folder for folder in (*_INSTALLED, TOOLKIT) if file.is_relative_to(folder)]
    if "site-packages" in file.parts and "site-packages" not in root.parts:
        return False
    return not installed or (file.is_relative_to(root) and all(root.is_relative_to(folder) for folder in installed))


def library_versions(modules: Iterable[str]) -> dict[str, str]:
    """Each distribution that provides one of these top-level modules, with its version."""
    return dict(sorted(found for module in set(modules) - _UNVERSIONED for found in _providers(module)))


@cache
def _providers(module: str) -> list[tuple[str, str]]:
    from importlib import metadata

    try:
        return [(module, metadata.version(module))]
    except metadata.PackageNotFoundError:
        # Named otherwise, as scikit-learn is. `packages_distributions` would parse every file list, for a second.
        files = (f"\n{module}/", f"\n{module}.")
        listed = ((found, "\n" + (found.read_text("RECORD") or "")) for found in metadata.distributions())
        return [(found.name, found.version) for found, record in listed if any(file in record for file in files)]

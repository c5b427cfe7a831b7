"""The library names, methods and literals that are known to be pure. The lists are in known_pure.toml."""

from __future__ import annotations

import ast
import re
import tomllib
from pathlib import Path

_LISTS = tomllib.loads(Path(__file__).with_name("known_pure.toml").read_text("utf-8"))
_MODULES = set(_LISTS["modules"].split())
_NAMES = {f"{module}.{name}" for module, names in _LISTS["names"].items() for name in names.split()}

METHODS = frozenset(" ".join(_LISTS["methods"].values()).split())
# What a table's partition decides, and what only reports.
CONTEXT = {"partition_key", "partition_time_window", "has_partition_key", "asset_key"}
CONTEXT |= {"log", "add_asset_metadata", "add_output_metadata"}
# An attribute that is not called is taken for a column, unless a pure value has an impure method of its name.
IMPURE_ATTRIBUTES = {"now", "today", "utcnow", "sample", "samples", "shuffle", "eval", "deserialize", "fromtimestamp"}
IMPURE_ATTRIBUTES |= {"query", "__globals__", "__builtins__", "__subclasses__"}


def is_pure_name(dotted: str) -> bool:
    """Whether a library's name, such as `numpy.linalg.norm` or `datetime.date.fromisoformat`, is known to be pure."""
    parts = dotted.split(".")
    for size in range(len(parts), 1, -1):
        if ".".join(parts[:size]) in _NAMES or ".".join(parts[: size - 1]) in _MODULES:
            return all(part in METHODS or part in ("utc", "resolution", "eps") for part in parts[size:])
    return False


def is_clock_text(value: object) -> bool:
    """pandas and numpy read these words as the current time, wherever they expect a date."""
    return isinstance(value, str) and value.strip().lower() in ("now", "today")


def is_time_of_day(node: ast.expr) -> bool:
    """pandas completes a time without a date from the clock."""
    return bool(re.fullmatch(r"\d\d?:\d\d[\d:.]* ?([AaPp][Mm])?", literal_text(node) or ""))


def literal_text(node: ast.expr) -> str | None:
    """The text of a string literal. Each field of an f-string stands as a name."""
    if isinstance(node, ast.JoinedStr) and any(isinstance(part, ast.Constant) for part in node.values):
        return "".join(literal_text(part) or "field" for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def is_pure_frame_expression(text: str, local_names: set[str]) -> bool:
    """For the text of `DataFrame.query` and `eval`. An `@name` of the module would escape the code's digest."""
    if not set(re.findall(r"@(\w+)", re.sub(r"'[^']*'|\"[^\"]*\"", "", text))) <= local_names:
        return False
    try:
        tree = ast.parse(re.sub("`[^`]*`", "column", text).replace("@", "").strip())
    except SyntaxError:
        return False
    called = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    names = {getattr(function, "attr", None) or getattr(function, "id", "") for function in called}
    return names <= METHODS and not any(is_clock_text(getattr(node, "value", None)) for node in ast.walk(tree))


def is_pure_sql(text: str) -> bool:
    """For the SELECT or condition that a `qp.Table` is given."""
    from quality_pipeline.contracts.determinism import volatile_reason
    from quality_pipeline.contracts.expressions import parse_statements

    try:
        return not any(map(volatile_reason, parse_statements(text)))
    except ValueError:
        return False

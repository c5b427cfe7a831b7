"""The contract: one model, declared in YAML or with the same keys in Python."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack
from zoneinfo import ZoneInfo

from quality_pipeline.contracts.declaration import Allowance, Node, as_text
from quality_pipeline.contracts.ownership import Ownership
from quality_pipeline.contracts.partitions import Partitions
from quality_pipeline.contracts.reading import PARTITION_FIELD, FileSource, ReadOptions, parse_source
from quality_pipeline.contracts.rule import ON_FAILURE
from quality_pipeline.contracts.rules import COLUMN_RULES, RuleReader, complete
from quality_pipeline.contracts.types import NUMBERS, TEMPORAL, ColumnType
from quality_pipeline.contracts.variables import Variable, keeping_text, parse_variables
from quality_pipeline.contracts.writing import VALIDITY, parse_growth, with_growth_rules
from quality_pipeline.contracts.yaml_file import YamlFile
from quality_pipeline.errors import ContractError
from quality_pipeline.names import NameMap, NameSet, folded

if TYPE_CHECKING:
    from quality_pipeline.contracts.odcs.export import OdcsExport

MAX_COLUMNS = 5_000
COLUMN_SETTINGS = ("description", "sensitive", "optional", "format", "unit", "on_failure")
EXTRA_COLUMNS = ("warn", "fail", "keep", "drop")


class Column(TypedDict, total=False):
    """A column's keys, for contracts written in Python. A rule may also be a dict with `value` and its options."""

    type: Any
    required: Any
    unique: Any
    references: Any
    min: Any
    max: Any
    above: Any
    below: Any
    allowed: Any
    forbidden: Any
    min_length: Any
    max_length: Any
    pattern: Any
    description: str
    sensitive: bool
    optional: bool
    format: str
    unit: str
    on_failure: str


class ContractKeys(TypedDict, total=False):
    """A contract's top-level keys, which are the same in YAML and in Python."""

    description: str
    owner: str
    tags: Sequence[str]
    alert_on: Sequence[str]
    vars: Mapping[str, Any]
    source: Any
    external: bool
    export: str | os.PathLike[str] | Mapping[str, Any] | Sequence[str | os.PathLike[str] | Mapping[str, Any]]
    read: Mapping[str, Any]
    timezone: str
    partitions: Mapping[str, Any]
    reads: Mapping[str, str]
    write: str | Mapping[str, Any]
    cursor: str | Mapping[str, Any]
    publish_with: Sequence[str]
    keep_versions: int
    schedule: str
    on_failure: str
    max_quarantined: int | str
    extra_columns: str
    columns: Mapping[str, Column | Mapping[str, Any]]
    checks: Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class ColumnSpec:
    """A declared column's type and settings. Its rules are in `Contract.rules`."""

    name: str
    type: ColumnType | None = None
    format: str | None = None
    sensitive: bool = False
    description: str | None = None
    optional: bool = field(default=False, repr=False)
    unit: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class ExportFile:
    """A file that a table is also written to. Unless it is `verbatim`, a CSV file guards spreadsheet formulas."""

    path: str
    verbatim: bool = False


class Contract:
    """What a table promises. Takes the keys of the YAML form, and raises `ContractError` on a wrong one.

    `declaration` keeps those keys, with every scalar as text. `path` is the file that they came from, and
    `name` the table's name there. `cleared` are the columns that say `sensitive: false`.
    """

    def __init__(self, **keys: Unpack[ContractKeys]) -> None:
        given = keys.get("vars")
        texts = [name for name, value in given.items() if isinstance(value, str)] if isinstance(given, Mapping) else []
        self._declare(keeping_text(as_text(keys), texts), None, None)

    @classmethod
    def load(cls, path: str | os.PathLike[str], table: str | None = None) -> Contract:
        """Read a contract's YAML, or an ODCS 3 file. `table` chooses among the schema objects of the latter."""
        file = YamlFile(Path(path))
        name, declaration = table_name(file.path), file.content
        contract = cls.__new__(cls)
        try:
            if isinstance(declaration, dict) and ("apiVersion" in declaration or "kind" in declaration):
                from quality_pipeline.contracts.odcs.document import read_document

                name, declaration = read_document(declaration, file.nulls, table, name)
            texts = {keys[-1] for keys in file.quoted if keys[:1] == ("vars",) or keys[:2] == ("<<", "vars")}
            contract._declare(keeping_text(declaration, texts), file.path, name)
        except ContractError as error:
            raise file.placed(error) from None
        return contract

    def replacing(self, **keys: Any) -> Contract:
        """The contract with other values for some of its keys. None takes a key out."""
        contract = Contract.__new__(Contract)
        contract._declare(as_text(self.declaration | keys), self.path, self.name)
        return contract

    def with_validity(self) -> Contract:
        """The contract of a history's published rows, which have two more columns than its batches."""
        contract = copy(self)
        contract.columns = self.columns and self.columns | {name: ColumnSpec(name) for name in VALIDITY}
        return contract

    def to_odcs(self, name: str | None = None) -> OdcsExport:
        """The contract of table `name` in the Open Data Contract Standard 3.1."""
        from quality_pipeline.contracts.odcs.export import export

        return export(self, name or self.name or "data")

    def _declare(self, declaration: Any, path: Path | None, name: str | None) -> None:
        keys = Node(declaration).mapping(list(ContractKeys.__annotations__))
        self.declaration: dict[str, Any] = declaration or {}
        self.path, self.name = path, name
        self.description = keys["description"].text(blank=True) if "description" in keys else None
        self.ownership = Ownership.parse(keys)
        self.vars = parse_variables(keys["vars"]) if "vars" in keys else NameMap[Variable]()
        self.timezone = keys["timezone"].parsed(_timezone) if "timezone" in keys else None
        for key in ("partitions", "schedule"):
            if key in keys and not self.timezone:
                keys[key].fail("this needs the contract's `timezone`, such as `timezone: UTC`. There is no default.")
        self.partitions = Partitions.parse(keys["partitions"], self.timezone or "") if "partitions" in keys else None
        self.publish_with = keys["publish_with"].texts() if "publish_with" in keys else ()
        self.keep_versions = keys["keep_versions"].whole() if "keep_versions" in keys else 3
        self.reads = {name: _span(span) for name, span in keys["reads"].mapping().items()} if "reads" in keys else {}
        if self.reads and not self.partitions:
            keys["reads"].fail("a table without `partitions` reads all of each input already. Remove this key.")
        self.schedule = keys["schedule"].text() if "schedule" in keys else None
        self.source = parse_source(keys["source"], partitioned=bool(self.partitions)) if "source" in keys else None
        self.external = "external" in keys and keys["external"].flag()
        if self.external and self.source:
            keys["external"].fail("an external table is read in place, so it has no `source`. Keep one of the two.")
        self.write, self.cursor = parse_growth(keys, from_files=isinstance(self.source, FileSource))
        self.exports = tuple(map(_export, keys["export"].items())) if "export" in keys else ()
        self.read = ReadOptions.from_node(keys["read"]) if "read" in keys else ReadOptions()
        self.extra_columns = keys["extra_columns"].choice(EXTRA_COLUMNS) if "extra_columns" in keys else "warn"
        ceiling = keys.get("max_quarantined")
        self.max_quarantined = ceiling.allowance() if ceiling else Allowance(Decimal(10), percent=True)
        self._declare_rules(keys)

    def _declare_rules(self, keys: Mapping[str, Node]) -> None:
        written = _column_keys(keys["columns"]) if "columns" in keys else {}
        self.columns = {name: _column(name, column) for name, column in written.items()}
        stated = (name for name, column in written.items() if "sensitive" in column)
        self.cleared = NameSet(name for name in stated if not self.columns[name].sensitive)
        on_failure = keys["on_failure"].choice(ON_FAILURE) if "on_failure" in keys else "block"
        types = NameMap((name, column.type) for name, column in self.columns.items())
        reader = RuleReader(self.name, types, self.timezone, on_failure)
        rules = [rule for name, column in written.items() for rule in reader.of_column(name, column)]
        rules += reader.of_checks(keys["checks"]) if "checks" in keys else ()
        rules = with_growth_rules(rules, self.write, self.cursor, on_failure) if self.write else rules
        self.rules = complete(rules, on_failure, partitioned=bool(self.partitions))
        if self.partitions and self.source:
            kind = types.get(self.partitions.column)
            if not kind or kind.kind not in TEMPORAL:
                keys["partitions"].fail(f"declare `{self.partitions.column}` under `columns`, as a date or timestamp.")

    @property
    def sensitive(self) -> frozenset[str]:
        """The sensitive columns' names, in lower case."""
        return frozenset(folded(name) for name, column in self.columns.items() if column.sensitive)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Contract) and self.declaration == other.declaration

    def __hash__(self) -> int:
        return hash(tuple(sorted(self.columns)))

    def __repr__(self) -> str:
        return f"<Contract of {len(self.columns)} columns and {len(self.rules)} rules>"


def table_name(path: Path) -> str:
    """The table that a contract's file is named for: `orders` for orders.yml and orders.odcs.yaml."""
    return path.stem.removesuffix(".odcs")


def _timezone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"`{name}` is not a timezone. Use a name such as UTC or Europe/Amsterdam.") from None


def _span(node: Node) -> timedelta | None:
    """How far before its own window a partition reads an input. None is all of the input."""
    if node.text().lower() == "all":
        return None
    try:
        return node.duration()
    except ContractError:
        node.fail(f"`{node.value}` is neither `all` nor a duration such as 3d.")


def _export(node: Node) -> ExportFile:
    keys = node.mapping(("path", "verbatim"), required=("path",)) if isinstance(node.value, dict) else {"path": node}
    return ExportFile(keys["path"].parsed(_export_path), "verbatim" in keys and keys["verbatim"].flag())


def _export_path(path: str) -> str:
    if Path(path).suffix.lower() not in (".csv", ".parquet"):
        raise ValueError(f"`{path}` must end in .csv or .parquet.")
    if PARTITION_FIELD.search(path):
        raise ValueError("a table is exported whole, so the path takes no {partition}. Remove it.")
    return path


def _column_keys(node: Node) -> dict[str, dict[str, Node]]:
    columns = node.mapping()
    if len(columns) > MAX_COLUMNS:
        node.fail(f"a contract may have {MAX_COLUMNS:,} columns.")
    seen: NameMap[str] = NameMap()
    for name, column in columns.items():
        if seen.setdefault(Node(name, column.path).text(), name) != name:
            column.fail(f"`{name}` and `{seen[name]}` differ only in letter case, which SQL ignores. Keep one.")
    return {name: column.mapping((*COLUMN_RULES, *COLUMN_SETTINGS)) for name, column in columns.items()}


def _column(name: str, keys: Mapping[str, Node]) -> ColumnSpec:
    node = keys.get("type")
    if node and isinstance(node.value, dict):
        node = node.mapping(("value", "name", "description", "on_failure"), required=("value",))["value"]
    kind = node.parsed(ColumnType.named) if node else None
    if "format" in keys:
        if not kind or kind.kind not in (*TEMPORAL, "time"):
            keys["format"].fail("`format` spells dates and times. Give the column a date or timestamp `type`, or time.")
        directives = re.findall(r"%-?(.?)", keys["format"].text())
        if not directives or not set(directives) <= set("aAbBcdfgGhHIjmMnpSTuUVwWxXyYzZ%"):
            keys["format"].fail('this is not a strptime format. Write it as in "%d/%m/%Y" or "%Y-%m-%d %H:%M".')
        if kind.kind == "time" and not set(directives) <= set("fHIMnpSTX%"):
            keys["format"].fail("a time has no date or zone, so this would lose one. Use a timestamp `type`.")
    if "unit" in keys:
        if not kind or kind.kind not in NUMBERS:
            keys["unit"].fail("a `unit` stands beside a number. Give the column an integer, float or decimal `type`.")
        if re.search(r"^[\s\d.,+()-]|\s$", keys["unit"].text()):
            keys["unit"].fail('this could be part of a number. Give a sign or a word, such as "$", "%" or kg.')
    return ColumnSpec(
        name,
        kind,
        keys["format"].text() if "format" in keys else None,
        "sensitive" in keys and keys["sensitive"].flag(),
        keys["description"].text(blank=True) if "description" in keys else None,
        optional="optional" in keys and keys["optional"].flag(),
        unit=keys["unit"].text() if "unit" in keys else None,
    )

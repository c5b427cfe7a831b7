"""Raw rows under a contract's names and types, with each changed value's original beside it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from quality_pipeline.audit.casts import cast, same_kind
from quality_pipeline.audit.parsing import Parser
from quality_pipeline.contracts.model import ColumnSpec
from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.contracts.types import MOMENTS, NULL, STRING, ColumnType
from quality_pipeline.engines.dialect import DUCKDB, Dialect
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.errors import suggestion
from quality_pipeline.sources.rows import LOCATORS, Rows


@dataclass(frozen=True)
class Binding:
    """One column of the input, as the contract sees it.

    `value` is its SQL over the input, where it is called `source` unless it is absent. In the conformed relation it
    is called `name`, and `original` holds what came in, if that can differ. `gaps` are the texts that mean a missing
    value. `fits` says that every value is known to have taken the type.
    """

    name: str
    source: str | None
    found: ColumnType
    type: ColumnType
    value: str
    original: str | None = None
    gaps: tuple[str, ...] = ()
    spec: ColumnSpec | None = None
    fits: bool = False

    @property
    def format(self) -> str | None:
        return self.spec.format if self.spec else None

    @property
    def can_fail(self) -> bool:
        return self.original is not None and self.type != STRING and not self.fits


@dataclass(frozen=True)
class Conformed:
    """`bindings` and `unusable` are keyed by lower-case name. `unusable` says why a declared column is.

    `frame` has the rows as they came in, if they are a frame that the relation reads in place.
    """

    engine: Engine
    relation: Relation
    bindings: Mapping[str, Binding]
    unusable: Mapping[str, str]
    columnar: bool
    frame: Any = None

    @property
    def locators(self) -> list[str]:
        return [name for name in LOCATORS if name in self.relation.columns]

    @property
    def can_locate(self) -> bool:
        """Whether rows can be fetched by their place in the input."""
        return bool(self.locators) and isinstance(self.engine, DuckDB)


def is_present(dialect: Dialect, value: str, kind: ColumnType, gaps: tuple[str, ...] = ()) -> str:
    """Never NULL itself, so it can be negated."""
    if kind.kind == "string":
        no_gap = "".join(f" AND {value} <> {dialect.text(gap)}" for gap in gaps)
        return f"({value} IS NOT NULL AND NOT {dialect.is_blank(value)}{no_gap})"
    return f"({value} IS NOT NULL AND NOT {dialect.is_nan(value)})" if kind.kind == "float" else f"{value} IS NOT NULL"


def conform(
    rows: Rows,
    columns: Mapping[str, ColumnSpec],
    read: ReadOptions,
    timezone: str | None,
    *,
    local: DuckDB,
    engine: Engine,
    known: Mapping[str, ColumnType] | None = None,
) -> Conformed:
    """The rows in `engine`. Text is parsed in `local` first, as only DuckDB does that.

    `known` has the types that columns without a declared one must keep, as other partitions have them.
    """
    specs = {name.lower(): spec for name, spec in columns.items()}
    types = {name.lower(): kind for name, kind in (known or {}).items()}
    types |= {name: spec.type for name, spec in specs.items() if spec.type}
    found = {name: kind for name, kind in rows.relation.columns.items() if name not in LOCATORS}

    def is_text(name: str) -> bool:
        spec = specs.get(name.lower())
        return found[name] == STRING and (name in rows.text or read.parse or bool(spec and (spec.format or spec.unit)))

    parsing = any(is_text(name) and types.get(name.lower(), STRING) != STRING for name in found)
    if parsing and not isinstance(rows.engine, DuckDB):
        rows = replace(rows, engine=local, relation=local.bring(rows.engine, rows.relation))
    parser = Parser(read, rows.delimiters, rows.iso_dates, zoned=bool(timezone))
    bindings, unusable = {}, {}
    for index, (source, kind) in enumerate(found.items()):
        key, spec = source.lower(), specs.get(source.lower())
        wanted = types.get(key) or (ColumnType(kind.kind) if kind.kind in MOMENTS else kind)
        column = f"t.{rows.engine.dialect.name(source)}"
        spelling, unit = (spec.format, spec.unit) if spec else (None, None)
        value = parser.parse(column, wanted, spelling, unit) if is_text(source) else None
        value = value or _typed(rows, column, kind, wanted, zoned=bool(timezone), cut="%n" in (spelling or ""))
        if value is None:
            fix = " To parse it, set `read: {parse: true}`." if kind == STRING else ""
            unusable[key] = f"{source} holds {kind}, not {wanted}.{fix}"
            value, wanted = column, kind
        original = f"_qp_original_{index}" if value != column and kind != NULL else None
        gaps = parser.gaps(wanted) if is_text(source) else ()
        bindings[key] = Binding(spec.name if spec else source, source, kind, wanted, value, original, gaps, spec)
    for key in (key for key in specs if key not in bindings):
        spec, wanted = specs[key], types.get(key, NULL)
        if spec.optional:
            bindings[key] = Binding(spec.name, None, NULL, wanted, rows.engine.dialect.cast("NULL", wanted), spec=spec)
        else:
            nearest = suggestion(spec.name, (binding.name for binding in bindings.values() if not binding.spec))
            unusable[key] = f"{spec.name} is absent. {nearest}".rstrip() + " If it may be, set `optional: true`."
    relation = project(rows.engine, rows.relation, bindings.values(), LOCATORS)
    staged = rows.once or parsing
    if isinstance(rows.engine, DuckDB) and (batches := rows.engine.read_once(rows.relation)):
        from quality_pipeline.audit.batches import parse_batches

        name, lost = parse_batches(rows.engine, batches, bindings.values(), parser)
        relation = Relation(name, relation.columns)
        bindings = {key: replace(binding, fits=binding.name not in lost) for key, binding in bindings.items()}
    elif staged and (rows.once or rows.engine is engine):
        relation = rows.engine.stage(relation)
    in_place = not staged and rows.engine is engine
    columnar, frame = in_place and rows.columnar and not rows.small, rows.frames.get(rows.relation.sql)
    relation = engine.bring(rows.engine, relation)
    return Conformed(engine, relation, bindings, unusable, columnar, frame if in_place else None)


def _typed(rows: Rows, column: str, found: ColumnType, wanted: ColumnType, *, zoned: bool, cut: bool) -> str | None:
    """The column as `wanted`, or None if it holds values of another kind."""
    dialect = rows.engine.dialect
    if same_kind(found, wanted):
        return cast(dialect, column, found, wanted, zoned=zoned, cut=cut)
    if wanted == STRING and found.is_nested and dialect is DUCKDB:  # as a text file holds lists and structs
        return dialect.cast(f"to_json({column})", STRING)
    # A column with no value has no kind, whatever pandas or Parquet call it.
    values = f"SELECT 1 FROM {rows.relation.sql} AS t WHERE {is_present(dialect, column, found)} LIMIT 1"
    if found == NULL or (not rows.once and not rows.engine.fetch(values)):
        return dialect.cast("NULL", wanted)
    return None


def project(engine: Engine, rows: Relation, bindings: Collection[Binding], kept: Collection[str]) -> Relation:
    """The bindings' values and originals, and those of the `kept` columns that the rows have."""
    name = engine.dialect.name
    if all(binding.value == f"t.{name(binding.name)}" for binding in bindings):
        return rows
    outputs = {binding.name: (binding.value, binding.type) for binding in bindings}
    outputs |= {b.original: (f"t.{name(b.source)}", b.found) for b in bindings if b.original and b.source}
    outputs |= {column: (f"t.{column}", kind) for column, kind in rows.columns.items() if column in kept}
    return engine.select(rows.sql, outputs)

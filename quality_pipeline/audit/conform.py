"""Raw rows under a contract's names and types, with each changed value's original beside it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from quality_pipeline.audit.casts import cast, same_kind
from quality_pipeline.audit.parsing import Parser
from quality_pipeline.contracts.model import ColumnSpec
from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.contracts.types import NULL, STRING, TEMPORAL, ColumnType
from quality_pipeline.engines.dialect import Dialect
from quality_pipeline.engines.engine import Engine, Frame, Relation, Stream
from quality_pipeline.errors import suggestion
from quality_pipeline.names import NameMap
from quality_pipeline.sources.rows import LOCATORS, Rows


@dataclass(frozen=True)
class Binding:
    """One column of the contract or the input, and how its value is made.

    source:   its name in the input, where it has the type `found`. None for an optional column that is absent.
    value:    its SQL over the input, which gives `type`. In the conformed relation it is called `name`.
    original: the conformed column that holds what came in, if that can differ.
    gaps:     the texts that mean a missing value.
    fits:     every value is known to have taken the type.
    """

    name: str
    source: str | None
    found: ColumnType
    type: ColumnType
    value: str
    original: str | None = None
    gaps: tuple[str, ...] = ()
    spec: ColumnSpec | None = field(default=None, hash=False)
    fits: bool = False

    @property
    def format(self) -> str | None:
        return self.spec.format if self.spec else None

    @property
    def can_fail(self) -> bool:
        return self.original is not None and self.type != STRING and not self.fits

    def as_it_came(self, dialect: Dialect) -> tuple[str, ColumnType]:
        """The input's value and type, as SQL over the conformed relation."""
        if self.original:
            return f"t.{dialect.name(self.original)}", self.found
        value = f"t.{dialect.name(self.name)}"
        if self.found in (NULL, self.type):
            return value, STRING if self.type == NULL else self.type
        kind = ColumnType("other", native="TIMESTAMP_NS") if self.found.precision else self.found
        return dialect.cast(value, kind), self.found  # it lost nothing on the way here

    def outputs(self, dialect: Dialect) -> dict[str, tuple[str, ColumnType]]:
        """Its columns in the conformed relation, as SQL over the input."""
        original = {self.original: (f"t.{dialect.name(self.source or '')}", self.found)} if self.original else {}
        return {self.name: (self.value, self.type), **original}


@dataclass(frozen=True)
class Conformed:
    """Rows under a contract's names and types.

    unusable: why no rule can judge a declared column, by its name.
    source:   the input, if the relation reads it in place.
    """

    engine: Engine
    relation: Relation
    bindings: NameMap[Binding]
    unusable: NameMap[str]
    source: Relation | None

    @property
    def locators(self) -> list[str]:
        return [name for name in LOCATORS if name in self.relation.columns]

    @property
    def unchanged(self) -> dict[str, str]:
        """The relation's columns that `source` holds just so, with their names there."""
        names = {name: name for name in self.locators}
        for each in self.bindings.values():
            if each.source and each.found != NULL:
                names[each.original or each.name] = each.source
        return names

    @property
    def untyped(self) -> list[Binding]:
        """The columns whose values may not fit their type, and that have no `type` rule to say so."""
        return [each for each in self.bindings.values() if each.can_fail and not (each.spec and each.spec.type)]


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
    engine: Engine,
    known: Mapping[str, ColumnType] | None = None,
) -> Conformed:
    """The rows in `engine`. Text is parsed on this machine first, as only DuckDB does that.

    `known` has the types that columns without a declared one must keep, as other partitions have them.
    """
    specs, types = NameMap(columns), NameMap(known or {})
    types.update((name, spec.type) for name, spec in columns.items() if spec.type)
    found = {name: kind for name, kind in rows.relation.columns.items() if name not in LOCATORS}

    def is_text(name: str) -> bool:
        spec = specs.get(name)
        return found[name] == STRING and (name in rows.text or read.parse or bool(spec and (spec.format or spec.unit)))

    parsing = any(is_text(name) and types.get(name, STRING) != STRING for name in found)
    rows = rows.on_this_machine() if parsing else rows
    dialect, parser = rows.engine.dialect, Parser(read, rows.delimiters, rows.iso_dates, zoned=bool(timezone))
    bindings, unusable = NameMap[Binding](), NameMap[str]()
    for index, (source, kind) in enumerate(found.items()):
        spec, column = specs.get(source), f"t.{dialect.name(source)}"
        wanted = types.get(source) or (ColumnType(kind.kind) if kind.kind in TEMPORAL else kind)
        spelling, unit = (spec.format, spec.unit) if spec else (None, None)
        value = parser.parse(column, wanted, spelling, unit) if is_text(source) else None
        value = value or _typed(rows, column, kind, wanted, zoned=bool(timezone), cut="%n" in (spelling or ""))
        if value is None:
            fix = " To parse it, set `read: {parse: true}`." if kind == STRING else ""
            unusable[source] = f"{source} holds {kind}, not {wanted}.{fix}"
            value, wanted = column, kind
        original = f"_qp_original_{index}" if value != column and kind != NULL else None
        gaps = parser.gaps(wanted) if is_text(source) else ()
        bindings[source] = Binding(spec.name if spec else source, source, kind, wanted, value, original, gaps, spec)
    for name, spec in columns.items():
        if name not in bindings and spec.optional:
            wanted = types.get(name, NULL)
            bindings[name] = Binding(name, None, NULL, wanted, dialect.cast("NULL", wanted), spec=spec)
        elif name not in bindings:
            nearest = suggestion(name, (binding.name for binding in bindings.values() if not binding.spec))
            unusable[name] = f"{name} is absent. {nearest}".rstrip() + " If it may be, set `optional: true`."

    if isinstance(rows.relation, Frame) and rows.engine is engine and not parsing:
        rows = replace(rows, relation=_cast_in_arrow(rows.engine, rows.relation, bindings))
    relation = _projected(rows, bindings.values())
    if isinstance(rows.relation, Stream):
        from quality_pipeline.audit.batches import parse_batches

        relation, lossy = parse_batches(rows.engine.local, rows.relation, bindings.values(), parser, relation.columns)
        bindings = NameMap((name, replace(each, fits=each.name not in lossy)) for name, each in bindings.items())
    elif rows.once or (parsing and rows.engine is engine):
        relation = rows.engine.stage(relation)
    in_place = rows.relation if rows.engine is engine and not rows.once and not parsing else None
    return Conformed(engine, engine.bring(rows.engine, relation), bindings, unusable, in_place)


def _typed(rows: Rows, column: str, found: ColumnType, wanted: ColumnType, *, zoned: bool, cut: bool) -> str | None:
    """The column as `wanted`, or None if it holds values of another kind."""
    dialect = rows.engine.dialect
    if same_kind(found, wanted):
        return cast(dialect, column, found, wanted, zoned=zoned, cut=cut)
    if wanted == STRING and found.is_nested and (text := dialect.json(column)):
        return text  # as a text file holds lists and structs
    # A column with no value has no kind, whatever pandas or Parquet call it.
    if found == NULL or (
        not rows.once and not rows.engine.has_rows(rows.relation.where(is_present(dialect, column, found)))
    ):
        return dialect.cast("NULL", wanted)
    return None


def _cast_in_arrow(engine: Engine, frame: Frame, bindings: NameMap[Binding]) -> Frame:
    """The frame with each column that fits its type cast already. Its binding then `fits`, and needs no original."""
    from quality_pipeline.audit.arrow_casts import cast_whole
    from quality_pipeline.engines.duckdb.frames import register_frame

    table = frame.table
    for key, each in list(bindings.items()):
        if each.source and each.original and (typed := cast_whole(frame.table[each.source], each.type)) is not None:
            index = table.schema.get_field_index(each.source)
            table = table.set_column(index, each.source, typed)
            bindings[key] = replace(each, original=None, fits=True)
    return frame if table is frame.table else register_frame(engine.local, table)


def _projected(rows: Rows, bindings: Collection[Binding]) -> Relation:
    """The bindings' values and originals, and the locators."""
    dialect = rows.engine.dialect
    bindings = [replace(b, value=f"t.{dialect.name(b.source)}") if b.fits and b.source else b for b in bindings]
    if all(binding.value == f"t.{dialect.name(binding.name)}" for binding in bindings):
        return rows.relation
    outputs = {name: output for binding in bindings for name, output in binding.outputs(dialect).items()}
    outputs |= {name: (f"t.{name}", kind) for name, kind in rows.relation.columns.items() if name in LOCATORS}
    return rows.engine.select(rows.relation.sql, outputs)

"""Which columns of a pipeline's tables may be shown: the one place that decides it.

A mark spreads to wherever the same values are. It goes up to the columns that the marked one is made from, across
`references` in both directions, and down to every column that is not known to be made without it.
`sensitive: false` stops it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from quality_pipeline.contracts.key_rules import References
from quality_pipeline.contracts.metric import counterparts
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.names import NameMap, NameSet
from quality_pipeline.project.functions import Function
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.stores.marks import Marks, StoreMarks
from quality_pipeline.stores.store import Session

if TYPE_CHECKING:
    from quality_pipeline.project.lineage import Lineage, Origin


@dataclass(frozen=True)
class _Columns:
    """A table's known columns, and which are sensitive.

    complete: `names` are all of its columns, in their order.
    others:   a column that is not among `names` may be sensitive.
    exposed:  the table holds or reads a sensitive value.
    pivoted:  the names of its undeclared columns may be sensitive values.
    """

    names: NameSet
    sensitive: NameSet = field(default_factory=NameSet)
    complete: bool = False
    others: bool = False
    exposed: bool = False
    pivoted: bool = False

    def is_sensitive(self, column: str | None) -> bool:
        """Without a `column`, whether any is."""
        if column is None:
            return self.others or bool(self.sensitive)
        return column in self.sensitive or (self.others and column not in self.names)


class Sensitivity:
    """Gives each table of a pipeline its `Redactor`, from the contracts, the code and what a store records.

    `recorded` gives a table's published columns and their marks. It is asked once for each table that matters, so
    make a new `Sensitivity` after a publish.
    """

    def __init__(self, project: Project, recorded: Callable[[TableSpec], Marks] = lambda table: Marks()) -> None:
        self._project, self._ask = project, recorded
        self._recorded: dict[str, Marks] = {}
        self._columns: dict[str, _Columns] = {}
        self._declared = _DECLARED.get(project) or _DECLARED.setdefault(project, _Declared(project))

    @classmethod
    def in_store(cls, project: Project, session: Session) -> Sensitivity:
        """By the records of an open store."""
        marks = StoreMarks(session)
        return cls(project, lambda table: (marks.of_table if table.contract.external else marks.of_own)(table.name))

    def redactor(self, table: TableSpec, candidate: Marks | None = None) -> Redactor:
        """For the table's published rows and its records, or for a `candidate` that today's code makes.

        The marks of the published rows then do not count, but those that came in with the candidate do.
        """
        if not self._is_exposed(table) and not (candidate and candidate.any):
            return Redactor()
        for each in self._upstream(table):
            self._columns[each.name] = self._declared.columns_of(each, self._columns, self._marks(each))
        own = self._declared.columns_of(table, self._columns, candidate) if candidate else self._columns[table.name]
        holding = {name for name in table.check_inputs if self._columns[name].is_sensitive(None)}
        holding |= {table.name} if own.is_sensitive(None) else set()
        shown_checks = frozenset(check.name for check in table.checks if holding.isdisjoint(check.tables.values()))
        return Redactor(
            rules={rule.name: rule for rule in table.rules},
            shown=NameSet(name for name in own.names if name not in own.sensitive) if own.exposed else None,
            sensitive=own.sensitive,
            cleared=table.contract.cleared,
            holds_sensitive=own.is_sensitive(None),
            shown_names=NameSet(table.contract.columns) if own.pivoted else None,
            shown_checks=shown_checks if holding else None,
            hidden_counterparts=frozenset(
                name
                for name, other in counterparts(table.contract.rules).items()
                if any(map(self._columns[self._project.table(other.table).name].is_sensitive, other.columns))
            ),
        )

    def _marks(self, table: TableSpec) -> Marks:
        if table.name not in self._recorded:
            self._recorded[table.name] = self._ask(table)
        return self._recorded[table.name]

    def _is_exposed(self, table: TableSpec) -> bool:
        """False where nothing is sensitive, which takes few records to tell and no reading of SQL."""
        near, tables = (table.name, *table.dependencies), self._project.tables
        if not self._declared.exposed.isdisjoint(near):
            return True
        return any(self._columns[n].exposed if n in self._columns else self._marks(tables[n]).any for n in near)

    def _upstream(self, table: TableSpec) -> list[TableSpec]:
        """The table and what it depends on, in build order, without those that were worked out before."""
        wanted, pending = set(), [table.name]
        while pending:
            if (name := pending.pop()) not in wanted and name not in self._columns:
                wanted.add(name)
                pending += self._project.tables[name].dependencies
        return [each for each in self._project.tables.values() if each.name in wanted]


class _Declared:
    """What the contracts and the code say by themselves, worked out once for a pipeline.

    marked:   each table's columns that hold the values of a marked column.
    suspect:  tables in which such values may be under any name, but for the names given.
    exposed:  the tables that hold or read a sensitive value.
    """

    def __init__(self, project: Project) -> None:
        self._tables = NameMap(project.tables)
        self.marked: dict[str, NameMap[None]] = {name: NameMap() for name in project.tables}
        self.suspect: dict[str, NameSet] = {}
        self.exposed: set[str] = set()
        self._lineages: dict[str, tuple[object, Lineage]] = {}
        pending = [(table, name) for table in project.tables.values() for name in table.contract.sensitive]
        self._any = bool(pending)
        while pending:
            self._spread_up(pending)
            pending = list(self._across_references())
        if self._any:
            self.exposed = {name for name, columns in self._all(certain=False).items() if columns.exposed}

    def columns_of(
        self, table: TableSpec, earlier: Mapping[str, _Columns], recorded: Marks, *, certain: bool = False
    ) -> _Columns:
        """The table's columns, given those of its dependencies. `certain` leaves out what only may be sensitive."""
        contract, inputs = table.contract, [earlier[name] for name in table.inputs]
        reads = any(columns.is_sensitive(None) for columns in inputs)
        present, declared = NameSet(recorded.columns), NameSet(contract.columns)
        marks = [name for name in self.marked[table.name] if not present or name in present or name in declared]
        marked = NameSet((*marks, *recorded.sensitive, *_referring(table, earlier)))
        names = [*recorded.columns, *contract.columns, *marked]
        harmless = None if certain else NameSet() if recorded.everything else self.suspect.get(table.name)
        if harmless is None and present and not NameSet(marks) <= present:  # it may have come under another name
            harmless = declared
        others = harmless is not None
        pivoted = others and bool(present and declared) and present.isdisjoint(declared)  # a row taken for the header
        sensitive = [*marked, *(name for name in names if harmless is not None and name not in harmless)]

        def is_sensitive(origin: Origin) -> bool:
            return earlier[origin.table].is_sensitive(origin.column) if origin.table else self._any and not certain

        # A function can put anything that it reads anywhere, and a quarantined row may have its cells swapped.
        if isinstance(table.body, Function) or table.quarantines:
            others |= reads and not certain
            sensitive += [n for n in names if any(i.is_sensitive(n if certain else None) for i in inputs)]
        elif table.body and (reads or self._any):
            lineage = self._lineage(table, earlier)
            names += lineage.named
            sensitive += [name for name in lineage.named if others and name not in (harmless or ())]
            for name in NameSet(names):
                origins = lineage.origins(name)
                if any(map(is_sensitive, _traced(origins or ()) if certain else origins or ())):
                    sensitive.append(name)
                elif origins is None and reads and not certain:  # an earlier query made it
                    sensitive.append(name)
            others |= any(
                earlier[output.of_table].others if output.of_table else any(map(is_sensitive, output.origins))
                for output in lineage.unnamed
            )
            pivoted |= any(map(is_sensitive, lineage.values_as_names))
        if table.body and others:
            pivoted |= any(columns.pivoted for columns in inputs)
        hidden = NameSet(name for name in sensitive if name not in contract.cleared)
        known = NameSet(names)
        complete = bool(recorded.columns) and len(known) == len(recorded.columns) and not contract.external
        return _Columns(known, hidden, complete, others and not certain, reads or others or bool(hidden), pivoted)

    def _all(self, *, certain: bool) -> dict[str, _Columns]:
        found: dict[str, _Columns] = {}
        for name, table in self._tables.items():
            found[name] = self.columns_of(table, found, Marks(), certain=certain)
        return found

    def _lineage(self, table: TableSpec, earlier: Mapping[str, _Columns]) -> Lineage:
        """The query is traced again only when its inputs have other columns."""
        from quality_pipeline.project.lineage import Lineage, trace

        assert table.body and not isinstance(table.body, Function)
        key = [(list(earlier[name].names), earlier[name].complete) for name in table.inputs]
        known = self._lineages.get(table.name)
        if not known or known[0] != key:
            tables = {n: Lineage.of_table(n, earlier[n].names, complete=earlier[n].complete) for n in table.inputs}
            known = self._lineages[table.name] = (key, trace(table.body.tree, tables))
        return known[1]

    def _spread_up(self, pending: list[tuple[TableSpec, str]]) -> None:
        """Mark these columns, and those that they are made from."""
        known = self._all(certain=True)
        lineages = {name: lineage for name, (_, lineage) in self._lineages.items()}
        while pending:
            table, column = pending.pop()
            if column in self.marked[table.name] or column in table.contract.cleared:
                continue
            self.marked[table.name][column] = None
            untraced = list(table.inputs)
            if table.name in lineages and (origins := lineages[table.name].origins(column)) is not None:
                pending += [(self._tables[o.table], o.column) for o in _traced(origins) if o.table and o.column]
                untraced = [o.table for o in origins if o.table and not o.column]
            namesakes = [name for name in untraced if column in known[name].names]
            pending += [(self._tables[name], column) for name in namesakes]
            if not namesakes:
                self._suspect(untraced, NameSet(n for n, spec in table.contract.columns.items() if not spec.sensitive))

    def _suspect(self, names: Iterable[str], harmless: NameSet) -> None:
        for name in names:
            before = self.suspect.get(name)
            if before is None or not before <= harmless:
                self.suspect[name] = harmless if before is None else NameSet(before & harmless)
                self._suspect(self._tables[name].inputs, harmless)

    def _across_references(self) -> Iterator[tuple[TableSpec, str]]:
        """The columns that are yet to be marked for sharing their values with a sensitive one."""
        known = self._all(certain=True)
        for child in self._tables.values():
            for rule in (rule for rule in child.contract.rules if isinstance(rule, References)):
                for part, to in zip(rule.parts, rule.to, strict=True):
                    ends = [(child, part), (self._tables[rule.table], to)]
                    plain = [(table, name) for table, name in ends if name not in known[table.name].sensitive]
                    if len(plain) == 1 and plain[0][1] not in plain[0][0].contract.cleared:
                        yield plain[0]


_DECLARED: WeakKeyDictionary[Project, _Declared] = WeakKeyDictionary()


def _traced(origins: Collection[Origin]) -> list[Origin]:
    """The origins in those tables of which it is known which columns are used."""
    untraced = {origin.table for origin in origins if origin.column is None}
    return [origin for origin in origins if origin.table not in untraced]


def _referring(table: TableSpec, earlier: Mapping[str, _Columns]) -> Iterator[str]:
    """The table's columns that refer to a sensitive one in another table."""
    parents = NameMap((name, earlier[name]) for name in table.parents)
    for rule in table.contract.rules:
        if isinstance(rule, References) and rule.table in parents:
            pairs = zip(rule.parts, rule.to, strict=True)
            yield from (part for part, to in pairs if parents[rule.table].is_sensitive(to))

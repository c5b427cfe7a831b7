"""Finding a growing table's next batch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from quality_pipeline.contracts.reading import FileSource
from quality_pipeline.contracts.types import STRING
from quality_pipeline.gate import candidates
from quality_pipeline.gate.growing.cursors import Position
from quality_pipeline.gate.growing.files import FileBatch
from quality_pipeline.gate.growing.ledgers import NOTHING, retyped
from quality_pipeline.gate.growing.published import Published
from quality_pipeline.gate.growing.quarantine import Replayed, replayed
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.request import Decision, Request
from quality_pipeline.names import NameMap, NameSet
from quality_pipeline.project.source_files import no_such_file
from quality_pipeline.sources.rows import LOCATORS, Rows
from quality_pipeline.stores.marks import Marks


@dataclass(frozen=True)
class Offer:
    """A batch before its audit, or no `rows`, for the `published` table. One of the others says where it is from."""

    published: Published
    rows: Rows | None = None
    files: FileBatch | None = None
    position: Position | None = None
    replayed: Replayed | None = None

    @property
    def marks(self) -> Marks:
        """The columns of the batch and of the table, and those that are known to be sensitive in either."""
        version, rows = self.published.version, self.rows
        came = [name for name in rows.relation.columns if name not in LOCATORS] if rows else []
        return Marks(list(NameSet([*version.columns, *came])), [*version.sensitive, *(rows.sensitive if rows else ())])


def offer(
    request: Request, decision: Decision, reader: Reader, make: Callable[[Request], tuple[Rows, Reader]]
) -> Offer:
    """`make` gives the rows of the table's source, SELECT or function, and the reader to go on with."""
    table, contract, published = request.table, request.table.contract, Published(request, decision, reader)
    published.refuse_unfit()
    if request.replay:
        again = replayed(table, published, request.replay.file)
        return Offer(published, again.rows if again else None, replayed=again)
    if decision.action != "build":
        return Offer(published)
    if isinstance(contract.source, FileSource) and not request.override:
        if not decision.stamps and not published.exists:
            raise no_such_file(table, None)
        files = FileBatch(request, published, decision.stamps)
        rows = files.read()
        return Offer(published, rows and candidates.first(rows, request.limit), files)
    rows, reader = make(replace(request, since=contract.cursor and Position(request, decision, published).since))
    rows, published = candidates.first(rows, request.limit), Published(request, decision, reader)
    position = Position(request, decision, published) if contract.cursor else None
    return Offer(published, position.unread(rows) if position else rows, position=position)


def no_rows(request: Request, published: Published) -> Rows:
    """An empty batch with the columns that the contract declares, or else with the table's."""
    engine, given, declared = published.reader.engine, published.given, request.table.contract.columns
    assert given
    stored = NameMap(given.columns)
    types = {name: spec.type or stored.get(name, STRING) for name, spec in declared.items()} or dict(given.columns)
    needed = NameSet([*(name for rule in request.table.contract.rules for name in rule.columns), *published.mode.read])
    types |= {name: kind for name, kind in given.columns.items() if name in needed and name not in NameSet(types)}
    return Rows(engine, retyped(published.reader, NOTHING, types))

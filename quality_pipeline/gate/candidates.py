"""Making a table's candidate rows: from its source, its SELECT or its function."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from quality_pipeline.audit.windows import within
from quality_pipeline.contracts.key_rules import Unique
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.reading import TableSource
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.contracts.types import INTEGER
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.handle import Table
from quality_pipeline.errors import OwnCodeError, QueryError, SourceError
from quality_pipeline.gate.calls import arguments, as_arguments
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.quarantined import quarantined
from quality_pipeline.gate.request import Decision, Request
from quality_pipeline.names import NameMap
from quality_pipeline.project.functions import Function
from quality_pipeline.project.modules import own_traceback
from quality_pipeline.project.notebook_pages import keep_page
from quality_pipeline.project.notebooks import Notebook
from quality_pipeline.project.source_files import no_such_file, source_store, stamped_files
from quality_pipeline.sources.files import read_files
from quality_pipeline.sources.places import File
from quality_pipeline.sources.rows import ROW, Rows
from quality_pipeline.sources.tables import read_marked_table
from quality_pipeline.stores.records import Version
from quality_pipeline.stores.store import Bounds, Store


def from_source(request: Request, decision: Decision, reader: Reader) -> Rows:
    table, contract, window = request.table, request.table.contract, request.window
    if isinstance(contract.source, TableSource):
        return from_database(request, source_store(table), contract.source.table, reader)
    if not decision.stamps:
        raise no_such_file(table, window)
    return from_files(stamped_files(decision.stamps), contract, reader)


def from_files(files: list[File], contract: Contract, reader: Reader) -> Rows:
    rows = read_files(reader.local, reader.fetched(files), contract)
    parsed_here = contract.read.parse or any(column.format for column in contract.columns.values())
    return rows if parsed_here else rows.reopen(reader.engine) or rows


def from_database(request: Request, database: Store, name: str, reader: Reader) -> Rows:
    """The database stays open for as long as the reader's transaction."""
    contract, window = request.table.contract, request.window
    session = reader.transaction.resources.enter_context(database.session(contract.timezone, read_only=True))
    rows = read_marked_table(session, name, contract, _bounds(request))
    return within(rows, contract, window) if window else rows


def _bounds(request: Request) -> Bounds | None:
    """What is wanted of a source's table: a partition's window, or the rows from the cursor on."""
    contract, window = request.table.contract, request.window
    if window and contract.partitions:
        return Bounds(contract.partitions.column, window.start, window.end)
    return Bounds(contract.cursor.column, request.since) if contract.cursor and request.since is not None else None


def from_query(request: Request, reader: Reader, redactor: Redactor) -> Rows:
    """The query's rows, evaluated once."""
    from quality_pipeline.engines.select import bind

    table, query, engine = request.table, request.table.body, reader.engine
    assert query and not isinstance(query, Function)
    if cursor := table.contract.cursor:
        spec = NameMap(table.contract.columns).get(cursor.column)
        query = query.starting_at(request.since, spec.type if spec else None)
    tables = {name.lower(): _input(name, request, reader) for name in query.inputs}
    try:
        rows = numbered = bind(request.bound(query), tables, engine)
        if any(isinstance(rule, Unique) and rule.keep_first for rule in table.contract.rules):
            columns = {name: (f"t.{engine.dialect.name(name)}", kind) for name, kind in rows.columns.items()}
            numbered = engine.select(rows.sql, columns | {ROW: (engine.dialect.row_number(), INTEGER)})
        staged = engine.stage(numbered)
    except QueryError as error:
        raise OwnCodeError(redactor.error(error)) from None
    return Rows(engine, staged, origin=rows.sql)


def function_arguments(function: Function, request: Request, reader: Reader) -> dict[str, Any]:
    tables = {name: _input(name, request, reader) for name in function.tables}
    given = arguments(function, as_arguments(function, reader.engine, tables), request)
    return given | {"since": request.since} if function.takes_since else given


def call(request: Request, given: dict[str, Any], published: Version | None, redactor: Redactor) -> Any:
    """What the table's function or notebook gives. The notebook's page is kept, beside that of `published`."""
    function, sensitive = request.table.body, redactor.withholds_errors
    assert isinstance(function, Function)
    if isinstance(function, Notebook):
        from quality_pipeline.project.notebook_kernel import run_notebook

        table = request.table
        keep_its_page = partial(keep_page, table, request.window, request.now, published, sensitive=sensitive)
        keep = None if request.preview else keep_its_page
        return run_notebook(function, given, table, request.partition, sensitive=sensitive, keep=keep)
    try:
        rows = function.call(**given)
        return rows.read() if isinstance(rows, Table) else rows
    except (Exception, SystemExit) as error:
        raise OwnCodeError(own_traceback(error, sensitive=sensitive)) from error


def first(rows: Rows, limit: int | None) -> Rows:
    """A copy of so many rows, which can be read again and again. Without a limit, the rows as they are."""
    if not limit:
        return rows
    head = rows.engine.stage(rows.engine.pick(rows.relation, rows.relation.columns, f"LIMIT {limit}"))
    return replace(rows, relation=head, once=False)


def from_frame(frame: Any, request: Request, reader: Reader) -> Rows:
    from quality_pipeline.sources.frames import read_frame

    try:
        return read_frame(reader.local, frame, request.table.name)
    except SourceError as error:
        raise OwnCodeError(f"{request.table.name} returned something that is not a table. {error}") from None


def _input(name: str, request: Request, reader: Reader) -> Relation:
    """What the table's body reads under a name: one of its inputs, or the quarantine of one."""
    if owner := NameMap(request.table.quarantines).get(name):
        return quarantined(reader, request.input(owner))
    name = request.project.table(name).name
    rows, cut = reader.rows(request.input(name)), request.cut(name)
    return cut.of(reader.engine, rows) if cut else rows

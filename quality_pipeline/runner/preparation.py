"""What a table may need before any of it is staged, each in a commit of its own.

New `sensitive` marks hold whatever becomes of the build, and all partitions must have a column's new type before one
is written.
"""

from __future__ import annotations

from collections.abc import Iterable

from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.marking import add_marks
from quality_pipeline.gate.request import Request
from quality_pipeline.planning.widening import new_types, widened
from quality_pipeline.stores.store import Change
from quality_pipeline.stores.transaction import Transaction


def is_prepared(request: Request, reader: Reader) -> bool:
    return not new_types(request.table, reader) and not add_marks(request, reader)


def prepare(requests: Iterable[Request], transaction: Transaction) -> None:
    """Nothing may be staged yet. All marks come first, as a conversion may be refused."""
    tables = list({request.table: request for request in requests}.values())
    transaction.next_table(tables[0].table.contract.timezone)
    reader = Reader(transaction)
    retyped = [request for request in tables if request.key and new_types(request.table, reader)]
    if states := [state for request in tables for state in add_marks(request, reader)]:
        transaction.stage(Change(states=states))
        transaction.commit()
    for request in retyped:
        transaction.next_table(request.table.contract.timezone)
        if change := widened(request, Reader(transaction)):
            transaction.stage(change)
            transaction.commit()

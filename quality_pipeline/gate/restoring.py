"""A rollback's candidate: an earlier version's rows, and the quarantine that went with them."""

from __future__ import annotations

from dataclasses import replace

from quality_pipeline.audit.audit import Audit
from quality_pipeline.contracts.types import STRING
from quality_pipeline.errors import StoreError
from quality_pipeline.gate.content import Content
from quality_pipeline.gate.earlier_rows import kept_quarantine, kept_rows
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.judging import judge
from quality_pipeline.gate.request import Request
from quality_pipeline.sources.rows import Rows
from quality_pipeline.stores.marks import Marks
from quality_pipeline.stores.records import EarlierVersion


def judge_earlier(request: Request, reader: Reader, earlier: EarlierVersion) -> tuple[Rows, Audit]:
    """An earlier version before today's gate, unless its rows are no longer those that were published."""
    version, table, engine = earlier.version, request.table, reader.engine
    relation = kept_rows(reader, request.label, earlier)
    if version.checksum not in (None, Content.of(engine, relation).checksum):
        raise StoreError(
            f"The kept rows of version {earlier.publish.number} of {request.label} are not those that were audited: "
            "someone has changed them. Choose another version."
        )
    if table.contract.read.parse:  # these rows have been parsed
        read = {key: value for key, value in table.contract.declaration["read"].items() if key != "parse"}
        table = replace(table, contract=table.contract.replacing(read=read))
    rows = Rows(engine, relation, origin=relation.sql)
    redactor = reader.redactor(request.project, request.table, Marks(list(relation.columns), version.sensitive))
    rules = [rule.without_quarantine() for rule in table.contract.rules] if version.progress else None
    found = judge(replace(request, table=table), reader, rows, redactor, rules=rules)
    return rows, _with_its_quarantine(found, request, reader, earlier) if found.passed else found


def _with_its_quarantine(found: Audit, request: Request, reader: Reader, earlier: EarlierVersion) -> Audit:
    count, engine = earlier.version.quarantined, reader.engine
    if not count:
        return found
    aside = kept_quarantine(reader, request.label, earlier)
    if found.quarantine:  # today's rules set more aside, and only text can hold the originals of both
        as_text = [
            engine.select(
                part.sql, {n: (engine.dialect.cast(engine.dialect.name(n), STRING), STRING) for n in part.columns}
            )
            for part in (aside, found.quarantine)
        ]
        aside = engine.union(as_text)
    return replace(found, rows=found.rows + count, quarantined=found.quarantined + count, quarantine=aside)

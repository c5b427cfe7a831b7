"""A column of many distinct texts as a tally of a few shapes, so that a pattern is tried once for each shape.

A text's shape has, for each character, the first one that no part of the patterns tells from it: to `C?[0-9]{6}`,
C536379 is C000000. A shape matches exactly when its texts do, and is as long.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quality_pipeline.contracts.types import INTEGER, STRING
from quality_pipeline.stores.dialect import DUCKDB
from quality_pipeline.stores.duckdb_engine import DuckDB
from quality_pipeline.stores.engine import Relation
from quality_pipeline.stores.re2 import TOKEN, characters_up_to, literals
from quality_pipeline.stores.spool import Spool
from quality_pipeline.stores.threads import in_order

COPIES = "_qp_tally"
BATCH_ROWS = 1 << 15
# Values count as few when each stands for this many rows of the first batch.
FEW = 5
# Texts that are longer on average have many shapes, and would take much memory.
LONGEST_BYTES = 200


def shapes_of(
    engine: DuckDB, relation: Relation, column: str, patterns: Sequence[str], *, columnar: bool
) -> Relation | None:
    """The shapes under the column's name, and `COPIES` of each. None if trying every row is no slower.

    A columnar file keeps few values in a dictionary, and DuckDB then tries each of them once by itself.
    """
    if any("-[:" in pattern for pattern in patterns):  # a range may end in `[`, which TOKEN would take for a class
        return None
    pairs = _pairs(_stand_ins(engine, patterns))
    columns = (batch.column(0) for batch in engine.stream(engine.pick(relation, {column: STRING}), BATCH_ROWS))
    first = next(columns, None)
    if first is None or first.nbytes > LONGEST_BYTES * len(first):
        return None
    if columnar and len(pc.unique(first)) * FEW <= len(first):
        return None
    tally = partial(_tally, pairs, column)
    if len(start := tally(first)) * FEW > len(first):
        return None
    tallies = Spool(chain([start], in_order(partial(tally, texts) for texts in columns)))
    return Relation(engine.register(tallies), {column: STRING, COPIES: INTEGER})


def _stand_ins(engine: DuckDB, patterns: Iterable[str]) -> np.ndarray:
    """For each byte, the one that stands for it. Control characters and all beyond ASCII stand for themselves."""
    parts = set()
    for token in chain.from_iterable(map(TOKEN.finditer, patterns)):
        sets = [token["set"]] if token["set"] else [r"\w"] if token["anchor"] in (r"\b", r"\B") else []
        own = [*sets, *(rf"\x{{{ord(character):x}}}" for character in literals(token))]
        parts |= {f"(?{flags}:{part})" for part in own for flags in ("", "i")}
    tests = "".join(f", {DUCKDB.matches('c', part)}" for part in parts)
    stand_ins = np.arange(256, dtype=np.uint8)
    firsts: dict[tuple[bool, ...], int] = {}
    for code, *taken in engine.fetch(f"SELECT code{tests} FROM {characters_up_to(126)} WHERE code >= 32"):
        stand_ins[code] = firsts.setdefault(tuple(taken), code)
    return stand_ins


def _pairs(stand_ins: np.ndarray) -> pa.Array:
    """The same for two bytes at a time, which halves the look-ups."""
    pairs = stand_ins[np.arange(1 << 16, dtype=np.uint16).view(np.uint8)]
    return pa.Array.from_buffers(pa.uint16(), 1 << 16, [None, pa.py_buffer(pairs)])


def _tally(pairs: pa.Array, column: str, texts: pa.Array) -> pa.RecordBatch:
    missing, offsets, content = texts.buffers()
    even = pa.py_buffer(b"".join((content or b"", b" ")))
    codes = pa.Array.from_buffers(pa.uint16(), len(even) // 2, [None, even])
    replaced = pc.take(pairs, codes, boundscheck=False).buffers()[1]
    shapes = pa.Array.from_buffers(texts.type, len(texts), [missing, offsets, replaced], offset=texts.offset)
    return pa.RecordBatch.from_arrays(pc.value_counts(shapes).flatten(), [column, COPIES])

"""Many distinct texts have few shapes, so that a pattern need be tried only once for each shape.

A text's shape has, for each character, one that no part of the patterns tells from it: to `C?[0-9]{6}`,
C536379 is C999999. A shape matches exactly when its texts do, is as long, and is blank when they are.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quality_pipeline.engines.re2 import TOKEN, literals

# Texts that are longer on average have many shapes, and would take much memory.
LONGEST_BYTES = 200


@lru_cache(32)
def shaper(*patterns: str) -> Callable[[pa.Array], pa.Array] | None:
    """What gives texts their shapes. None for a range that may end in `[`, which TOKEN would take for a class."""
    try:
        return None if any("-[:" in each for each in patterns) else partial(_shapes, _pairs(_substitutes(patterns)))
    except pa.ArrowInvalid:  # the pattern is left for DuckDB to refuse
        return None


def _substitutes(patterns: Iterable[str]) -> np.ndarray:
    """For each byte, the one that stands for it. A space or a visible character of ASCII may get a visible one."""
    parts = set()
    for token in chain.from_iterable(map(TOKEN.finditer, patterns)):
        sets = [token["set"]] if token["set"] else [r"\w"] if token["anchor"] in (r"\b", r"\B") else []
        own = [*sets, *(rf"\x{{{ord(character):x}}}" for character in literals(token))]
        parts |= {f"(?{flags}:{part})" for part in own for flags in ("", "i")}
    codes = range(32, 127)
    ends = pa.py_buffer(np.arange(len(codes) + 1, dtype=np.int32))
    characters = pa.Array.from_buffers(pa.string(), len(codes), [None, ends, pa.py_buffer(bytes(codes))])
    tests = [pc.match_substring_regex(characters, rf"\A{part}\z").to_pylist() for part in parts]
    substitutes = np.arange(256, dtype=np.uint8)
    firsts: dict[tuple[bool, ...], int] = {}
    for code, *taken in reversed(list(zip(codes, *tests, strict=True))):
        substitutes[code] = firsts.setdefault(tuple(taken), code)
    return substitutes


def _pairs(substitutes: np.ndarray) -> pa.Array:
    """The same for two bytes at a time, which halves the look-ups."""
    pairs = substitutes[np.arange(1 << 16, dtype=np.uint16).view(np.uint8)]
    return pa.Array.from_buffers(pa.uint16(), 1 << 16, [None, pa.py_buffer(pairs)])


def _shapes(pairs: pa.Array, texts: pa.Array) -> pa.Array:
    if texts.get_total_buffer_size() > 1.2 * texts.nbytes:  # a slice has all of the buffer
        texts = pa.concat_arrays([texts])
    missing, offsets, content = texts.buffers()
    even = pa.py_buffer(b"".join((content or b"", b" ")))
    codes = pa.Array.from_buffers(pa.uint16(), len(even) // 2, [None, even])
    replaced = pc.take(pairs, codes, boundscheck=False).buffers()[1]
    shapes = pa.Array.from_buffers(texts.type, len(texts), [missing, offsets, replaced], offset=texts.offset)
    starts = np.frombuffer(offsets, np.int64 if texts.type == pa.large_string() else np.int32)
    if not _may_have_blanks(np.frombuffer(even, np.int8), starts[texts.offset : texts.offset + len(texts) + 1]):
        return shapes
    blank = pc.utf8_is_space(texts)
    return pc.if_else(blank, texts, shapes) if blank.true_count else shapes


def _may_have_blanks(codes: np.ndarray, starts: np.ndarray) -> bool:
    """Whether some text has no visible ASCII in its first two bytes. Past ASCII, the `codes` are negative."""
    unsure = np.flatnonzero(codes.take(starts[:-1]) <= ord(" "))
    first, end = starts.take(unsure), starts.take(unsure + 1)
    return bool(((first < end) & (codes.take(np.minimum(first + 1, end - 1)) <= ord(" "))).any())

"""A text file, gzipped or not and in any declared encoding, as blocks of UTF-8."""

from __future__ import annotations

import codecs
import gzip
import os
import zlib
from collections.abc import Generator
from itertools import islice
from typing import BinaryIO

import numpy as np

from quality_pipeline.errors import SettingNeeded, SourceError
from quality_pipeline.sources.places import File

MAX_LINE_BYTES = 32 << 20
FIRST_BLOCK_BYTES = 64 << 10
BLOCK_BYTES = 4 << 20


def blocks(
    path: File, encoding: str | None, most: int = BLOCK_BYTES, *, peeking: bool = False
) -> Generator[bytes, None, None]:
    """The text in blocks, without a BOM. When `peeking`, the first block is small: it is often all that is wanted."""
    decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
    plain, size, given = encoding in (None, "utf-8"), FIRST_BLOCK_BYTES if peeking else most, 0
    mark = codecs.BOM_UTF8
    try:
        with path.open("rb") as stored:
            file = gzip.open(stored) if path.suffix.lower() == ".gz" else stored
            while raw := file.read(_to_line_end(stored, size) if file is stored and not peeking else size):
                ready = plain and raw.isascii() and not decoder.getstate()[0]
                block = raw if ready else decoder.decode(raw).encode()
                yield block.removeprefix(mark)
                size, given, mark = most, given + 1, b"" if block else mark
            decoder.decode(b"", final=True)
    except UnicodeError as error:
        lines = sum(_count(block, "\n") for block in islice(blocks(path, encoding, most, peeking=peeking), given))
        if isinstance(error, UnicodeDecodeError):
            lines += count_lines(error.object[: error.start])
        raise wrong_encoding(path, lines + 1, encoding) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise SourceError(f"{path} is not a whole gzip file. Fetch it again, or drop `.gz` from its name.") from None
    except OSError as error:
        raise SourceError(f"{path} cannot be read: {error.strerror}.") from None


def _to_line_end(file: BinaryIO, size: int) -> int:
    """How much to read for `size` bytes and the rest of their last line, so that no block need be cut and joined."""
    start, end = file.tell(), file.seek(0, os.SEEK_END)
    if start + size < end:
        end = file.seek(start + size) + len(file.readline(min(size, FIRST_BLOCK_BYTES)))
    file.seek(start)
    return end - start if end > start else min(size, FIRST_BLOCK_BYTES)  # some file systems tell no size


def line_start(text: bytes, end: int) -> int:
    """Where the last line before `end` starts."""
    feed = text.rfind(b"\n", 0, end)
    return max(feed, text.rfind(b"\r", feed + 1, end)) + 1


def count_lines(text: bytes) -> int:
    """How many line ends there are: LF, CRLF or CR."""
    feeds = _count(text, "\n")
    if b"\r" not in text:
        return feeds
    codes = np.frombuffer(text, np.uint8)
    return feeds + int(np.count_nonzero((codes[:-1] == 13) & (codes[1:] != 10))) + text.endswith(b"\r")


def wrong_encoding(path: File, line: int, encoding: str | None) -> SourceError:
    fix = "Save it as UTF-8, or give its encoding in the contract, as in `read: {encoding: cp1252}` (or utf-16)."
    return SettingNeeded(f"{path}, line {line}: this is not {encoding or 'UTF-8'} text. {fix}")


def too_long(path: File, line: int) -> SourceError:
    return SourceError(f"{path}, line {line}: a row may take {MAX_LINE_BYTES >> 20} MiB. Save the data as Parquet.")


def _count(text: bytes, mark: str) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(mark)))

"""A text file, gzipped or not and in any declared encoding, as blocks of UTF-8."""

from __future__ import annotations

import codecs
import gzip
import zlib
from collections.abc import Generator
from itertools import islice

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
            while raw := file.read(size):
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

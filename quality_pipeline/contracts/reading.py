"""Where a table's rows come from, and how its text is to be read: a contract's `source` and `read`."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any

from quality_pipeline.contracts.declaration import Node

PARTITION_FIELD = re.compile(r"\{partition(?::([^}]+))?\}")


@dataclass(frozen=True)
class FileSource:
    """A file, folder or glob, relative to the contract. It may hold `{partition}` or `{partition:%Y%m%d}`."""

    pattern: str

    def of_partition(self, key: str, local_start: datetime) -> str:
        return PARTITION_FIELD.sub(lambda found: local_start.strftime(found[1]) if found[1] else key, self.pattern)


@dataclass(frozen=True, repr=False)
class TableSource:
    """A table of another database. `url` may hold `${VARIABLE}`, and a password: it is never printed."""

    url: str
    table: str


def parse_source(node: Node, *, partitioned: bool) -> FileSource | TableSource:
    if isinstance(node.value, dict):
        keys = node.mapping(("url", "table"), required=("url", "table"))
        return TableSource(keys["url"].text(), keys["table"].text())
    if partitioned and not PARTITION_FIELD.search(node.text()):
        node.fail("a partitioned table has a file for each partition. Put {partition} in the path.")
    if not partitioned and PARTITION_FIELD.search(node.text()):
        node.fail("the path has {partition}, but the contract has no `partitions`. Add them, or use a * glob.")
    return FileSource(node.text())


@dataclass(frozen=True)
class ReadOptions:
    """A contract's `read`: how a file's text is read. None is found from the file; `header_row` counts from 1."""

    missing: tuple[str, ...] = ()
    encoding: str | None = None
    delimiter: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    trim: bool = True
    parse: bool = False
    escape: str = field(default="double", repr=False)
    short_rows: str = field(default="error", repr=False)
    header_rows: int | None = field(default=None, repr=False)
    footer_rows: int | None = field(default=None, repr=False)
    records: str | None = field(default=None, repr=False)

    @classmethod
    def from_node(cls, node: Node) -> ReadOptions:
        keys = node.mapping([option.name for option in fields(cls)])
        options: dict[str, Any] = {key: _READERS[key](child) for key, child in keys.items()}
        if "thousands" in options:
            options.setdefault("decimal", "," if options["thousands"] == "." else ".")
            if options["thousands"] == options["decimal"]:
                keys["thousands"].fail("`thousands` and `decimal` are the same mark. Change one.")
        return cls(**options)


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, UnicodeError):
        raise ValueError(f"`{name}` is not an encoding. Common ones are utf-8, cp1252, latin-1 and utf-16.") from None
    return codecs.lookup(name).name


def _delimiter(text: str) -> str:
    mark = "\t" if text.lower() in ("tab", "\\t") else text
    if len(mark) != 1 or not mark.isascii() or mark in '"\r\n':
        raise ValueError('give one character, such as ";" (with the quotes), or `tab`.')
    return mark


def _mark(node: Node, marks: str) -> str:
    return node.value if node.text() in tuple(marks) else node.fail(f"give one of {list(marks)}, in quotes.")


_READERS = {
    "missing": lambda node: tuple(item.text(blank=True) for item in node.items()),
    "encoding": lambda node: node.parsed(_encoding),
    "delimiter": lambda node: node.parsed(_delimiter),
    "header_row": lambda node: node.whole(least=1),
    "sheet": lambda node: node.text(),
    "decimal": lambda node: _mark(node, ".,"),
    "thousands": lambda node: _mark(node, ".,' _\u2019"),
    "trim": lambda node: node.flag(),
    "parse": lambda node: node.flag(),
    "escape": lambda node: node.choice(("double", "backslash")),
    "short_rows": lambda node: node.choice(("error", "pad")),
    "header_rows": lambda node: node.whole(least=1),
    "footer_rows": lambda node: node.whole(),
    "records": lambda node: node.text(),
}

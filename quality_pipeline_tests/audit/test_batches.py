"""However files fall into batches, an audit sees what a plain reading of one row after another does."""

import csv
import io
import random
import re
from datetime import date, datetime

import pytest

from quality_pipeline.audit.audit import audit
from quality_pipeline.audit.context import AuditContext
from quality_pipeline.audit.validate import read_data
from quality_pipeline.contracts.model import Contract
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.duckdb.settings import Thresholds
from quality_pipeline.errors import SourceError

CONTRACT = Contract(
    columns={
        "id": {"type": "integer", "required": True, "min": 0},
        "price": {"type": "float", "max": 100},
        "day": {"type": "date"},
        "due": {"type": "date", "format": "%d.%m.%Y"},
        "note": {"type": "string", "required": True, "pattern": "[a-z]+"},
    },
    read={"footer_rows": 0, "header_rows": 1, "header_row": 1},
    on_failure="warn",
)
# Each column's usual cells, and its odd ones.
CELLS = {
    "id": (["1", "20", "-3"], ["007", "-0", "+4", " 5", "0x1F", "1.5", ""]),
    "price": (["1.50", "250", "-0.5"], ["1,5", "1_0", "x", ".5", ""]),
    "day": (["2024-02-29", "1999-12-31"], ["2023-02-29", "0000-01-01", "2024-1-1", ""]),
    "due": (["29.02.2024", "31.12.1999"], ["30.02.2024", "2024-02-29", ""]),
    "note": (["a", "bc"], ["a,b;c", 'say "a"', "a\nb", "a\r\nb", " é ", "\u00a0", ""]),
}


def value_of(name, text, delimiter):
    try:
        if name == "id":
            return int(text)
        if name == "price":
            return None if "_" in text else float(text.replace(",", ".") if delimiter == ";" else text)
        if name == "day":
            return date.fromisoformat(text)
        return datetime.strptime(text, "%d.%m.%Y").date() if name == "due" else text or None
    except ValueError:
        return None


def write_files(folder, draw):
    """A few files, of which most are laid out alike. Gives each one's separator."""
    oddity, delimiters = draw.choice([0.02, 0.3]), {}
    for number in range(draw.randint(2, 5)):
        delimiter, names = draw.choice(",,,;"), draw.choice([[*CELLS]] * 3 + [[*reversed(CELLS)]])
        lines = [delimiter.join(names)]
        for _ in range(draw.randint(0, 12)):
            cells = [draw.choice(CELLS[name][draw.random() < oddity]) for name in names]
            quoted = ('"{}"'.format(c.replace('"', '""')) if re.search('[,;"\n]', c) else c for c in cells)
            lines += [""] * (draw.random() < 0.15) + [delimiter.join(quoted)]
        end = draw.choice(["\n", "\r\n", "\r"])
        (folder / f"{number}.csv").write_bytes((end.join(lines) + draw.choice([end, ""])).encode())
        delimiters[f"{number}.csv"] = delimiter
    return delimiters


def plain_reading(folder, delimiters):
    """Each row's file, line and trimmed cells."""
    for file, delimiter in delimiters.items():
        rows = csv.reader(io.StringIO((folder / file).read_bytes().decode(), newline=""), delimiter=delimiter)
        names, line = next(rows), 2
        for row in rows:
            if any(cells := [cell.strip() for cell in row]):
                yield file, line, dict(zip(names, cells, strict=True))
            line = rows.line_num + 1


def failed_checks(texts, values):
    failed = {f"{name}_type" for name in CELLS if texts[name] and values[name] is None}
    failed |= {f"{name}_required" for name in ("id", "note") if not texts[name]}
    failed |= {"id_min"} if (values["id"] or 0) < 0 else set()
    failed |= {"price_max"} if (values["price"] or 0) > 100 else set()
    return failed | (set() if re.fullmatch("[a-z]*", texts["note"]) else {"note_pattern"})


@pytest.mark.integration
@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 30))])
def test_values_originals_lines_and_samples_are_those_of_a_plain_reading(tmp_path, seed):
    draw = random.Random(seed)
    delimiters, rows, failing = write_files(tmp_path, draw), [], []
    for file, line, texts in plain_reading(tmp_path, delimiters):
        values = {name: value_of(name, texts[name], delimiters[file]) for name in CELLS}
        rows.append((file, line, *values.values()))
        if failed := failed_checks(texts, values):
            failing.append((file, line, *(texts[name] or None for name in CELLS), failed))
    sizes = Thresholds(batch_bytes=draw.choice([150, 500, 1 << 20]), held_bytes=draw.choice([0, 1 << 20]))
    with DuckDB(thresholds=sizes) as engine:
        found = audit(read_data(engine, tmp_path, CONTRACT, "t"), CONTRACT, AuditContext(table="t", parents=None))
        names = ", ".join(CELLS)
        assert engine.fetch(f"SELECT _qp_file, _qp_line, {names} FROM {found.conformed.sql}") == rows
        listed = engine.fetch(f"SELECT _file, _line, {names}, _failed_checks FROM {found.failing_rows().sql}")
    assert [(*row, set(failed.split(","))) for *row, failed in listed] == failing
    for check in found.checks:
        own = [row for row in failing if check.name in row[-1]]
        assert (check.failed_rows or 0) == len(own)
        shown = [
            (row["_file"], row["_line"], *(None if row[name] is None else str(row[name]) for name in CELLS))
            for row in check.sample
        ]
        assert shown == [row[:-1] for row in own[:5]]


@pytest.mark.parametrize("batch_bytes", [8, 1 << 20])
@pytest.mark.parametrize(
    ("second", "says"),
    [
        ("1,x\n\n2,y,z\n3,x\n", r"b\.csv, line 4: expected 2 cells"),
        ("1,x\nid,name\n2,y\n", r"b\.csv, line 3: the head"),
    ],
)
def test_the_first_fault_of_several_files_is_named_by_its_own_file_and_line(tmp_path, batch_bytes, second, says):
    for name, rows in {"a": "1,x\n2,y\n", "b": second, "c": '1,x\n2,"y\n'}.items():
        (tmp_path / f"{name}.csv").write_text(f"id,name\n{rows}")
    contract = Contract(columns={"id": {}, "name": {}})
    with DuckDB(thresholds=Thresholds(batch_bytes=batch_bytes)) as engine, pytest.raises(SourceError, match=says):
        audit(read_data(engine, tmp_path, contract, "t"), contract, AuditContext(table="t", parents=None))

"""What a Python check may return, and what a table's own failure looks like."""

import pandas as pd
import pytest

TABLE = "@qp.table\ndef t():\n    return pd.DataFrame({'id': [1, 2, 3], 'n': [5, -1, None]})\n"

CHECKS = {
    "a_bool": ("", "return True", "passed", None),
    "a_numpy_bool": ("", "return t.n.max() > 100", "failed", None),
    "a_series": ("", "return t.n >= 0", "failed", 2),
    "a_series_with_gaps": ("", "return t.n.astype('Int64') >= 0", "failed", 1),
    "a_frame": ("", "return t[t.n < 0]", "failed", 1),
    "an_empty_frame": ("", "return t[t.n > 9]", "passed", 0),
    "an_assertion": (" -> None", "assert len(t) == 3", "passed", None),
    "a_failed_assertion": (" -> None", "assert len(t) == 4, 'expected four'", "failed", None),
    "a_forgotten_return": ("", "t.n >= 0", "error", None),
    "a_number": ("", "return len(t)", "error", None),
    "a_series_of_numbers": ("", "return t.n", "error", None),
    "an_exception": ("", "return t.absent", "error", None),
    "a_change_to_the_frame": ("", "t.drop(t.index, inplace=True); return True", "passed", None),
    "after_that_change": ("", "return len(t) == 3", "passed", None),
}


def test_every_kind_of_return_value(folder):
    checks = [f"@qp.check('t')\ndef {name}(t){returns}:\n    {body}\n" for name, (returns, body, *_) in CHECKS.items()]
    result = folder.write({"assets.py": "\n".join([TABLE, *checks])}).build()["t"]
    found = {check.name: (check.status, check.failed_rows) for check in result.checks if check.rule == "python"}
    assert found == {name: expected[2:] for name, expected in CHECKS.items()}
    assert result.check("a_series").sample == [{"id": 2, "n": -1.0}, {"id": 3, "n": None}]
    assert result.check("a_failed_assertion").message == "expected four"
    assert "-> None" in result.check("a_forgotten_return").message


def test_a_check_may_warn_tolerate_and_read_other_tables(folder):
    checks = """
@qp.check("t", on_failure="warn")
def warns(frame):
    return False

@qp.check("t", tolerance="70%")
def tolerates(t, limits):
    return t.n >= limits.low[0]
"""
    result = folder.write({"assets.py": TABLE + checks, "limits.sql": "select 0 as low"}).build()["t"]
    assert result.outcome == "published"
    assert [(check.status, check.failed_rows) for check in result.checks[-2:]] == [("warned", None), ("passed", 2)]


def test_a_crash_shows_the_users_frames_only(folder):
    calculations = "def pick(frame):\n    return frame['absent']\n"
    assets = "from .calculations import pick\n\n@qp.table\ndef t(one):\n    return pick(one)\n"
    result = folder.write({"one.sql": "select 1 as n", "calculations.py": calculations, "assets.py": assets}).build()[
        "t"
    ]
    assert result.outcome == "crashed" and result.own_fault
    assert result.error.count("File ") == 2 and result.error.endswith("KeyError: 'absent'")


@pytest.mark.parametrize("value", ["None", "[1]", "pd.Series([1])"])
def test_a_function_must_return_a_frame(folder, value):
    result = folder.write({"assets.py": f"@qp.table\ndef t():\n    return {value}\n"}).build()["t"]
    assert result.outcome == "crashed" and "not a table" in result.error


def test_periods_and_bins_are_published_as_their_text(folder):
    frame = "pd.DataFrame({'p': pd.period_range('2024-01', periods=2, freq='M'), 'bin': pd.cut([1, 99], [0, 2])})"
    folder.write({"assets.py": f"@qp.table\ndef t():\n    return {frame}\n"}).build()
    assert folder.rows("t") == [("2024-01", "(0, 2]"), ("2024-02", None)]


def test_timedeltas_and_unsigned_integers_come_back_as_such(folder):
    frame = "pd.DataFrame({'n': pd.array([1, 2], 'UInt64'), 'took': pd.to_timedelta(['1 days 2h', None])})"
    folder.write({"assets.py": f"@qp.table\ndef t():\n    return {frame}\n"}).build()
    assert folder.store.read("t").dtypes.astype(str).tolist() == ["Int64", "timedelta64[us]"]
    assert folder.rows("t") == [(1, pd.Timedelta("1 days 2h")), (2, None)]
    folder.edit("assets.py", "2h", "2us")
    assert "Parquet cannot hold took" in folder.build()["t"].error


def test_a_named_index_becomes_columns_and_inputs_follow_their_annotation(folder):
    assets = """
        import polars as pl
        import pyarrow as pa

        @qp.table
        def grouped(one: pd.DataFrame):
            return one.groupby("k").sum()

        @qp.table
        def kinds(one: pl.DataFrame, grouped: pa.Table):
            return one.with_columns(same=grouped.column_names == one.columns)
    """
    folder.write({"one.sql": "select 'a' as k, 1 as n", "assets.py": assets}).build()
    assert folder.rows("kinds") == [("a", 1, True)]

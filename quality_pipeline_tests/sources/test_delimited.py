import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.duckdb.settings import Thresholds
from quality_pipeline.errors import SourceError
from quality_pipeline.sources import quoting

SAVED_AS = {
    "clean": ("id,name\n007,Zoë\n2,NA\n", 2, 3),
    "BOM, CRLF and no last line end": ("\ufeffid,name\r\n007,Zoë\r\n2,NA", 2, 3),
    "CR": ("id,name\r007,Zoë\r2,NA\r", 2, 3),
    "mixed line ends": ("id,name\r\n007,Zoë\r2,NA\n", 2, 3),
    "semicolons": ("id;name\n007;Zoë\n2;NA\n", 2, 3),
    "tabs": ("id\tname\n007\tZoë\n2\tNA\n", 2, 3),
    "sep line": ("sep=^\nid^name\n007^Zoë\n2^NA\n", 3, 4),
    "titles": ('"Export, 3\nName\n\nid;name\n007;Zoë\n2;NA\n', 5, 6),
    "blank rows": ('id,name\n\n007,Zoë\n  \n,\n,,,\n"",""\n2,NA\n\n', 3, 8),
    "trailing separators": ("id,name,\n007,Zoë,\n2,NA,\n", 2, 3),
    "trailing separator in the header": ("id,name,\n007,Zoë\n2,NA\n", 2, 3),
    "trailing separator in the rows": ("id,name\n007,Zoë,\n2,NA,\n", 2, 3),
    "an empty first column": (",id,name\n,007,Zoë\n,2,NA\n", 2, 3),
    "spaces": (' ID , "Name"\n 007\u00a0, "Zoë" \n2,\tNA\n', 2, 3),
}


@pytest.mark.parametrize(("content", "first", "second"), SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_it_is_saved_gives_the_clean_rows_on_their_own_lines(read_text, content, first, second):
    assert read_text(content) == [("007", "Zoë", first), ("2", "NA", second)]


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("id,name\n1,a,x\n2,b,y\n", "line 2: expected 2 cells.*found 3"),
        ('id,name\n1,"a\nb"\n\n2\n', "line 5: expected 2 cells.*found 1"),
        ("id,name\n1,a\n2,b\nsecret,secret,\n", "line 4: expected 2 cells"),
        ('id,name\n1,a\n2,"secret\n3,c\n', "line 3: a quote is not closed"),
        ('id,name\n1,"secret\n2,"b"\n', "line 2: a quote is not closed"),
        ('"x,y\n1,2\n', "line 1: a quote is not closed"),
        ("id,name,\n1,a,\n2,b,secret\n", "line 3: cell 3 has a value"),
        ("id,name,ID\n1,a,2\n", "line 1: more than one column is named `ID`"),
        ("id,name\n1,a\n\ufeffid,name\n2,b\n", "line 3: the header is repeated"),
        ("id,name,_qp_line\n1,a,1\n", "cannot be named"),
        ("id,name\n1,a\n2,Zürich\n".encode("cp1252"), "line 3: this is not UTF-8.*encoding"),
        ("id,name\n1,a\n".encode("utf-16"), "line 1: this is not UTF-8.*encoding"),
        ("id,name\n1,a\n".encode("utf-16-be"), "line 1: this is not UTF-8.*encoding"),
        ("", "no header"),
        ("id,name," + ",".join(map(str, range(5000))), "5,000 columns"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_an_error_that_says_where_and_quotes_no_value(read_text, content, says):
    with pytest.raises(SourceError, match=says) as raised:
        read_text(content)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_a_declared_encoding(read_text, encoding):
    assert read_text("id,name\n1,Zürich €\n".encode(encoding), encoding=encoding) == [("1", "Zürich €", 2)]


def test_gzip_whole_and_cut_short(read_text):
    packed = gzip.compress(b"id\tname\n1\ta,b\n")
    assert read_text(packed, name="T.TSV.GZ") == [("1", "a,b", 2)]
    with pytest.raises(SourceError, match="not a whole gzip file"):
        read_text(packed[:-6], name="t.tsv.gz")


def test_marks_that_other_readers_act_on_are_text(read_text):
    assert read_text('id,name\n#1,3" pipe\n\\N,a\\\n') == [("#1", '3" pipe', 2), ("\\N", "a\\", 3)]


def test_one_column_keeps_other_separators_and_quoted_blanks(read_text):
    assert read_text('note\na;b\n\n""\n', ["note"]) == [("a;b", 2), (None, 4)]


def test_a_value_that_reads_like_a_name_is_not_the_header(read_text):
    assert read_text(",name\n0,name\n", ["name"]) == [("0", "name", 2)]


def test_settings_decide_over_the_search(read_text):
    assert read_text("x\nid,name\na:b\n 1 :\n", header_row=3, delimiter=":", trim=False) == [(" 1 ", None, 4)]


def test_names_match_whatever_their_spaces_and_coding_of_accents(read, tmp_path):
    (tmp_path / "t.csv").write_text('"Cafe\u0301\n  name"\nx\n', encoding="utf-8")
    assert read("t.csv", ["Café name"]) == [{"Café name": "x", "_qp_line": 3}]


def test_an_endless_row_is_refused(read_text):
    with pytest.raises(SourceError, match="line 3: a row may take"):
        read_text("id,name\n1,a\n2," + "x" * quoting.MAX_LINE_BYTES)


@settings(max_examples=30)
@given(
    rows=st.lists(st.text('ab,"\r\n é', max_size=6), max_size=12),
    block=st.integers(4, 30),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_rows_and_lines_do_not_depend_on_where_blocks_end(read_text, rows, block, end):
    text, wanted = io.StringIO(newline=""), []
    writer = csv.writer(text, lineterminator=end, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["id", "name"])
    for index, name in enumerate(rows):
        wanted.append((str(index), name or None, len(text.getvalue().splitlines()) + 1))
        writer.writerow([index, name])
    with DuckDB(thresholds=Thresholds(batch_bytes=block)) as engine:
        assert read_text(text.getvalue(), trim=False, engine=engine) == wanted


@settings(max_examples=30)
@given(st.lists(st.text('a,"\\\n', min_size=1, max_size=5), min_size=1, max_size=5))
def test_backslash_escapes_give_back_what_was_written(read_text, names):
    quoted = ('"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"' for name in names)
    text = "id,name\n" + "".join(f"1,{cell}\n" for cell in quoted)
    assert [name for _, name, _ in read_text(text, escape="backslash", trim=False)] == names


def test_a_backslash_outside_quotes_escapes_only_a_quote(read_text):
    text = 'id,name\n\\N,C:\\\\dir\\\n\\"a,"3\\" wide, steel"\n'
    with pytest.raises(SourceError, match="line 3.*read.escape: backslash"):
        read_text(text)
    assert read_text(text, escape="backslash") == [("\\N", "C:\\\\dir\\", 2), ('"a', '3" wide, steel', 3)]


def test_short_rows_are_padded_on_request_and_long_ones_never(read_text):
    text = 'id,name,note\r\n1,"a,\nb"\r\n\r\n2\r\n3,c,d\r\n'
    with pytest.raises(SourceError, match="line 2.*read.short_rows: pad"):
        read_text(text)
    assert read_text(text, short_rows="pad") == [("1", "a,\nb", None, 2), ("2", None, None, 5), ("3", "c", "d", 6)]
    with pytest.raises(SourceError, match="line 7: expected 3 cells"):
        read_text(text + "4,e,f,g\n", short_rows="pad")

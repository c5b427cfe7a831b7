import json
import tracemalloc

import pytest

import quality_pipeline as qp
from quality_pipeline.contracts.model import Contract
from quality_pipeline.errors import SourceError
from quality_pipeline.sources.json_records import records


def test_values_stay_as_typed_and_a_late_key_is_a_column(read_text):
    content = (
        '\ufeff{"id": 89490200001234567801, "name": [1.50, {"é": null}]}\r\n\n{"ID": 1.10, "name": NaN, "z": true}'
    )
    assert read_text(content, name="t.jsonl") == [
        ("89490200001234567801", '[1.50,{"é":null}]', None, 1),
        ("1.10", None, "true", 3),
    ]


@pytest.mark.slow
def test_keys_that_first_appear_after_the_spool_has_reached_the_disk_are_columns(tmp_path):
    late = {"id": -1, **{f"k{n}": n for n in range(40)}}
    rows = [*({"id": n, "note": "x" * 100 if n < 100_000 else None} for n in range(200_000)), late]
    (path := tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    columns = {"id": {"type": "integer", "min": 0}, "note": {"required": True}, "k39": {"type": "integer", "max": 0}}
    result = qp.validate(path, Contract(columns=columns))
    failed = {check.name: (check.failed_rows, check.sample[0]["_line"]) for check in result.failures}
    assert failed == {"id_min": (1, 200_001), "note_required": (100_001, 100_001), "k39_max": (1, 200_001)}


def test_numbers_take_the_declared_mark_in_numeric_columns_only(read_text):
    columns = {"price": {"type": "float"}, "version": {}}
    assert read_text('{"price": 1.5, "version": 1.5}', columns, name="t.ndjson", decimal=",") == [("1,5", "1.5", 1)]


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ('{"id": "secret"', "line 2, character 16"),
        ('{"id": 1} {"id": 2}', "line 2, character 11"),
        ('[{"id": 1}]', "line 2: this is not one whole JSON object"),
        ('{"id": 1, "id": 2}', "line 2: more than one column"),
        ('{"id": "\\ud83d"}', "surrogate"),
        pytest.param("[" * 100_000, "line 2", id="deep"),
    ],
)
def test_a_broken_line_is_an_error_that_says_where(read_text, line, says):
    with pytest.raises(SourceError, match=says) as raised:
        read_text('{"id": 0}\n' + line, name="t.jsonl")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_or_a_documents_array_gives_its_objects(read_text, indent):
    rows, wanted = [{"id": 1.5, "name": "a]"}, {"id": 2}], [("1.5", "a]", 0), ("2", None, 1)]
    assert read_text(json.dumps(rows, indent=indent), name="t.json") == wanted
    document = json.dumps({"tags": [1], "data": {"n": 2, "items": rows}, "next": None}, indent=indent)
    assert read_text(document, name="t.json", records="data.items") == wanted
    with pytest.raises(SourceError, match="`read.records`: `data.items`"):
        read_text(document, name="t.json")
    with pytest.raises(SourceError, match="Did you mean `data.items`"):
        read_text(document, name="t.json", records="data.item")


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ('[\n{"id": 1},\n{"id": "secret', "line 3: the JSON is broken"),
        ('[{"id": 1}', "cut short"),
        ('[{"id": 1} {"id": 2}]', "broken"),
        ('[{"id": 1}, 2]', "record 1: this is not one whole JSON object"),
        ('{"id": {"0": 1}, "name": {"0": "a"}}', "no array of objects"),
    ],
)
def test_a_broken_document_is_an_error(read_text, content, says):
    with pytest.raises(SourceError, match=says) as raised:
        read_text(content, name="t.json")
    assert "secret" not in str(raised.value)


def test_a_document_is_not_held_in_memory(tmp_path):
    item = json.dumps({"id": 1234.5, "name": "é" * 5000}, ensure_ascii=False)
    (path := tmp_path / "t.json").write_text('{"skipped": [%s], "rows": [%s]}' % ((",".join([item] * 3000),) * 2))
    tracemalloc.start()
    expected = (("id", b"1234.5"), ("name", "é" * 5000))
    same = sum(pairs == expected for _, pairs, _ in records(path, Contract(read={"records": "rows"})))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (same, peak < path.stat().st_size / 2) == (3000, True)

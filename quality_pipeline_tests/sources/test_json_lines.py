import pytest

from quality_pipeline.errors import SourceError


def test_values_stay_as_typed_and_a_late_key_is_a_column(read_text):
    content = (
        '\ufeff{"id": 89490200001234567801, "name": [1.50, {"é": null}]}\r\n\n{"ID": 1.10, "name": NaN, "z": true}'
    )
    assert read_text(content, name="t.jsonl") == [
        ("89490200001234567801", '[1.50,{"é":null}]', None, 1),
        ("1.10", None, "true", 3),
    ]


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

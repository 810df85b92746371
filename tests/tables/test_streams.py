"""Files that are longer than the pieces in which they are read."""

import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalstand.tables.json_files import list_items

INPUTS = [f'{n} 🙂 "a",\n]' + "é" * (200_000 if n == 700 else n % 97) for n in range(1500)]


def as_csv(rows):
    csv.writer(text := io.StringIO()).writerows([["input"], *(row.values() for row in rows)])
    return text.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.csv", as_csv),
        ("t.jsonl", lambda rows: "\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows)),
        ("t.json", lambda rows: json.dumps(rows, ensure_ascii=False)),
    ],
)
def test_every_row_of_a_long_file_is_whole(read, name, write, encoding):
    content = write([{"input": each} for each in INPUTS]).encode(encoding)

    assert [case.input for case in read(name, content)] == INPUTS


def test_a_fault_far_into_a_list_has_its_line(refusal):
    rows = [json.dumps({"input": each}) for each in INPUTS]

    assert "t.json line 1502 has no column 'input'" in refusal("t.json", "[\n" + ",\n".join([*rows, "{}"]) + "]")
    assert "t.json line 1501 is not valid JSON" in refusal("t.json", "[\n" + ",\n".join(rows))


@settings(max_examples=50, deadline=None)
@given(
    st.lists(st.dictionaries(st.text(), st.text() | st.integers() | st.none(), max_size=2), max_size=4),
    st.integers(1, 9),
)
def test_a_list_is_the_same_wherever_its_text_is_cut_into_pieces(rows, size):
    text = json.dumps(rows, indent=1)
    pieces = (text[at : at + size] for at in range(0, len(text), size))

    items = list(list_items(pieces, json.JSONDecoder()))

    assert [value for _, value in items] == rows
    assert [line for line, _ in items] == [n for n, line in enumerate(text.split("\n"), 1) if line.startswith(" {")]

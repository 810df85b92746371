"""Parquet files."""

import gzip
import sys
from datetime import datetime

import pytest

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


def parquet(table):
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, row_group_size=1)
    return sink.getvalue().to_pybytes()


FILE = parquet(
    pa.table(
        {
            "id": [7, 2**53 + 1],
            "input": [[{"bytes": b"\x89PNG\r\n\x1a\n", "path": "a.png"}], []],
            "expected": [{"text": ["a", "b"]}, None],
            "at": pa.array([datetime(2024, 3, 1), None], pa.timestamp("ns")),
            "counts": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())),
            "__index_level_0__": [5, 9],
        }
    )
)


def test_values_keep_their_types_and_an_image_is_a_data_url(read):
    first, second = read("test-00000-of-00001.parquet", FILE)
    assert (first.id, first.input) == ("7", ["data:image/png;base64,iVBORw0KGgo="])
    assert (first.expected, first.metadata) == ({"text": ["a", "b"]}, {"at": datetime(2024, 3, 1), "counts": {"a": 1}})
    assert type(first.metadata["at"]) is datetime
    assert (second.id, second.expected) == ("9007199254740993", None)
    assert read("a.parquet.gz", gzip.compress(FILE)) == [first, second]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FILE[:-20], "cannot be read as Parquet"),
        (FILE[:4] + bytes(200) + FILE[204:], "cannot be read as Parquet"),
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (parquet(pa.table([[1], [2]], names=["input", "input"])), "two columns named 'input'"),
        (parquet(pa.table({"question": ["q"]})), "a.parquet row 1 has no column 'input'"),
        (parquet(pa.table({"input": pa.array([[("a", 1), ("a", 2)]], pa.map_(pa.string(), pa.int8()))})), "repeated"),
    ],
    ids=range(7),
)
def test_a_fault_is_explained(refusal, content, message):
    said = refusal("a.parquet", content)
    assert message in said
    assert ("export it again" in said) == (message in ("cannot be read as Parquet", "is empty"))


def test_without_pyarrow_the_extra_is_named(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "`parquet` extra" in refusal("a.parquet", FILE)

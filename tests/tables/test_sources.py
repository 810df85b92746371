"""What holds for every text format: encodings, gzip, extensions and missing files."""

import gzip

import pytest

from evalstand import Case, dataset
from evalstand.base.errors import UsageError
from evalstand.tables.formats import read_rows

LINE = '{"input": "Café", "expected": "x"}'
FILES = {
    "t.csv": "input,expected\nCafé,x\n",
    "t.tsv": "input\texpected\nCafé\tx\n",
    "t.json": f"[\n{LINE}\n]\n",
    "t.jsonl": f"\n{LINE}\n",
    "t.ndjson": f"\n{LINE}\n",
    "t.yaml": "- expected: x\n  input: Café\n",
    "t.yml": "- expected: x\n  input: Café\n",
}
CASES = [Case("case_0001", "Café", "x")]
every_format = pytest.mark.parametrize("name", FILES)


@every_format
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_from_windows_with_a_byte_order_mark_gives_the_same_cases(read, name, encoding):
    assert read(name, ("\ufeff" + FILES[name].replace("\n", "\r\n")).encode(encoding)) == CASES


@every_format
def test_gzip_and_capitals_in_the_extension_give_the_same_cases(read, name):
    assert read(f"{name}.gz".upper(), gzip.compress(FILES[name].encode())) == CASES


@every_format
def test_windows_1252_is_refused_by_line_until_it_is_named(read, refusal, name):
    data = FILES[name].encode("cp1252")
    message = refusal(name, data)
    assert message.startswith(f"{name} line 2: b'\\xe9' after ")
    assert 'encoding="windows-1252"' in message
    assert read(name, data, encoding="windows-1252") == CASES


@every_format
@pytest.mark.parametrize("content", ["", "\ufeff\r\n \n"])
def test_an_empty_file_is_refused(refusal, name, content):
    assert refusal(name, content).startswith(f"{name} is empty")


@every_format
def test_a_code_fence_from_a_chat_is_named(refusal, name):
    assert refusal(name, f"```\n{FILES[name]}```\n").startswith(f"{name} line 1 is a Markdown code fence")


def test_an_unknown_encoding_offers_near_names(refusal):
    assert "Did you mean 'latin1'" in refusal("t.csv", FILES["t.csv"], encoding="latin-1")


def test_damaged_gzip_is_refused(refusal):
    data = FILES["t.csv"].encode()
    assert refusal("t.csv.gz", gzip.compress(data)[:-10]).startswith("t.csv.gz is cut off")
    assert "take .gz off its name" in refusal("t.csv.gz", data)


def test_an_unknown_extension_lists_the_known_ones(refusal):
    message = refusal("t.feather", "x")
    assert message.startswith("t.feather: the extension '.feather' is not known")
    assert ".jsonl" in message


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("data/ticket.csv", r"ticket.csv does not exist.*Did you mean 'tickets.csv'"),
        ("date/tickets.csv", r"there is no 'date'.*Did you mean 'data'"),
        ("data", "is a folder"),
    ],
)
def test_a_wrong_path_says_which_part_is_wrong(tmp_path, path, message):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/tickets.csv").touch()
    with pytest.raises(UsageError, match=message):
        list(dataset(tmp_path / path))


@pytest.mark.parametrize(("name", "fault"), [("t.csv", "a,b,c\n"), ("t.jsonl", "{oops\n")])
def test_rows_come_with_their_place_before_later_lines_are_parsed(tmp_path, monkeypatch, name, fault):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(FILES[name] + fault, encoding="utf-8")
    rows = read_rows(tmp_path / name)
    assert next(rows)[:2] == ({"input": "Café", "expected": "x"}, f"{name} line 2")
    with pytest.raises(UsageError, match="line 3"):
        next(rows)

"""`evalstand import` of tables."""

import json

import pytest

from evalstand.interop.cells import parse_quantity

CLEAN = """\
id,input,expected,output,passed,score,error,latency_ms,input_tokens,output_tokens,cost_usd,note
007,Café?,yes,yes,true,0.5,,1250.5,1200,3,0.25,first
b,Tea?,no,=1+1,false,0.25,,20,10,2,,
c,Milk?,no,,,,Timeout,,,,,
d,Ale?,no,no,true,,,30,,,0.5,
"""
AS_SAVED = """\
Results of Monday

 ID ;Input;Expected;Output;Passed;Score;Error;Latency (ms);Input Tokens;outputTokens;Cost-USD;note
007;Café?;yes;yes;PASS;50%;NA;1.250,5;1 200;3,0;$0,25;first
b;Tea?;no;=1+1;0;0,25;None;20 ms;10;2;N/A;
;;;;;;;;;;;
c;Milk?;no;;;;Timeout;;;;;
d;Ale?;no;no;Yes;#N/A;;30;-;-;0,5;
"""


def test_a_table_becomes_a_sealed_run_and_what_it_lacks_stays_unknown(project, imported):
    [run] = imported(project.write("monday.csv", CLEAN), "--model", "m")

    assert (run["name"], run["kind"], run["model"], run["git_sha"]) == ("monday", "import", "m", None)
    assert {status: n for status, n in run["counts"].items() if n} == {"pass": 2, "fail": 1, "error": 1}
    assert run["mean_scores_by_scorer"] == {"score": 0.375, "passed": pytest.approx(2 / 3)}
    assert (run["input_tokens"], run["total_cost_usd"], run["cost_is_complete"]) == (1210, 0.75, False)
    first, second, third, fourth = project.results()
    assert (first["case_id"], first["input"], first["columns"]) == ("007", "Café?", {"note": {"value": "first"}})
    assert (second["output"], second["cost_usd"], third["latency_ms"]) == ("=1+1", None, None)
    assert (third["error"], fourth["input_tokens"], fourth["broken_scorers"]) == ("Timeout", None, 1)
    project.cli("check", code=0)


def test_a_table_as_a_spreadsheet_saves_it_is_the_same_run(project, imported):
    [run] = imported(project.write("a/monday.csv", CLEAN))
    saved = project.write("b/monday.csv", AS_SAVED.replace("\n", "\r\n").encode("utf-16"))

    again = project.cli("import", saved, "--json", code=0).json

    assert again == {"batch_id": None, "runs": [], "already_imported": [run["id"]]}


def test_a_bare_table_has_no_latency_or_cost_and_builds(project, imported):
    [run] = imported(project.write("t.csv", "input,output,score\na,b,1\nc,d,0\n"))

    assert (run["latency_ms"]["p50"], run["total_cost_usd"], run["input_tokens"], run["pass_rate"]) == (None,) * 4
    assert [each["case_id"] for each in project.results()] == ["case_0001", "case_0002"]
    project.cli("build", code=0)


def test_flags_name_nested_columns_scales_repeats_and_experiments(project, imported):
    rows = [
        {"model": model, "q": q, "topic": "t", "try": n, "reply": {"n": n}, "marks": {"stars": stars, "ok": n - 1}}
        for model, stars in (("small", 2), ("large", 5))
        for n, q in ((2, "b"), (1, "a"), (1, "b"), (2, "a"), (1, "c"))
    ]
    project.write("t.json", json.dumps({"rows": rows}, indent=1))
    flags = "--records rows --input q --output reply --score marks.stars=1..5 --verdict marks.ok --repeat try"

    small, large = imported("t.json", *flags.split(), "--split-by", "model", "--metadata", "topic", "--eval", "qa")

    assert (small["name"], list(small["by_eval"]), small["repeat_n"]) == ("small", ["qa"], 2)
    assert (small["counts"]["pass"], small["counts"]["fail"], small["counts"]["not_recorded"]) == (2, 3, 1)
    assert [run["mean_scores_by_scorer"]["marks.stars"] for run in (small, large)] == [0.25, 1]
    first = project.results(small)[0]
    assert (first["input"], first["output"], first["metadata"]) == ("b", {"n": 1}, {"topic": "t"})


def test_a_workbook_is_read(project, imported):
    from openpyxl import Workbook

    book = Workbook()
    for row in (["id", "input", "output", "passed", "score"], [1, "a", "b", True, 0.5], [2, "c", "d", False, 1]):
        book.active.append(row)
    book.save(project.root / "t.xlsx")

    assert imported("t.xlsx")[0]["mean_scores_by_scorer"] == {"score": 0.75, "passed": 0.5}


@pytest.mark.parametrize(
    ("rows", "flags", "said"),
    [
        ("a,q,o,1\nb,q,o,4\n", "", "line 3: '4' in the column 'score' is not from 0 to 1. Give the column's scale"),
        ("a,q,o,1\na,q,o,0\n", "", "line 3 repeats the case 'a' of t.csv line 2. Name the column"),
        ("a,q,o,1\na,other,o,0\n", "--repeat score", "line 3 has the id 'a' of an earlier row, but another input"),
        ("a,q,o,1\nAverage,,,1\n", "", "line 3 looks like totals"),
        ("a,q,o,1\nb,q", "", "line 3 has 2 cells but the header on line 1 has 4"),
        ("a,q,o,1\n", "--verdict scor", "no column 'scor' for --verdict. Did you mean 'score'?"),
        ("a,q,o,1\n", "--expected output", "no column 'output'."),
        ("a,q,o,0.5\n", "--verdict score", "'0.5' in the column 'score' is not a verdict"),
        ("a,q,o,1\n", "--records x", "so --records 'x' names nothing"),
    ],
)
def test_a_fault_in_a_table_names_its_place_and_imports_nothing(project, refused, rows, flags, said):
    project.write("t.csv", f"id,input,output,score\n{rows}")

    assert said in refused("t.csv", *flags.split())


def test_a_wrong_byte_far_into_a_file_is_placed_and_its_encoding_can_be_named(project, imported, refused):
    project.write("t.csv", b"input,output,score\r\n" + (b"q," + b"o" * 300 + b",1\r\n") * 500 + b"caf\xe9,o,1\r\n")

    message = refused("t.csv")

    assert "line 502" in message and "--encoding windows-1252" in message
    assert imported("t.csv", "--encoding", "windows-1252")[0]["result_count"] == 501


@pytest.mark.parametrize(
    ("text", "is_whole", "value"),
    [
        ("1.234", False, 1.234),
        ("0,125", False, 0.125),
        ("1,234.5", False, 1234.5),
        ("1.234,5", False, 1234.5),
        ("1\u00a0234", False, 1234),
        ("4.95E-05", False, 0.0000495),
        ("1,234", True, 1234),
        ("1.234.567", True, 1234567),
        ("12.0", True, 12),
    ],
)
def test_numbers_are_read_in_any_unambiguous_spelling(text, is_whole, value):
    assert parse_quantity(text, is_whole=is_whole) == value


@pytest.mark.parametrize(
    ("text", "is_whole", "said"),
    [
        ("1,234", False, "could mean 1234 or 1.234"),
        ("1.000", True, "could mean 1000 or 1"),
        ("2.5", True, "not a whole number"),
        ("-1", False, "below zero"),
        ("inf", False, "not a number"),
        ("1.5 s", False, "not a number"),
    ],
)
def test_other_numbers_are_refused(text, is_whole, said):
    with pytest.raises(ValueError, match=said):
        parse_quantity(text, "ms", is_whole=is_whole)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--name", " "], "--name is empty."),
        (["--input-tokens", "a", "--input-tokens", "b"], "--input-tokens names one column, not 'a' and 'b'."),
    ],
)
def test_options_that_cannot_be_meant_are_refused_before_any_file_is_read(refused, flags, said):
    assert said in refused("absent.csv", *flags)

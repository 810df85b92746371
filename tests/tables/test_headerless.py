"""Tables whose first line is already a row."""

import pytest

NAMES = ["input", "expected"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("mgsm.tsv", 'Ann has 2, Bo 3; "how" many?\t5\nAnd then?\t7\n'),
        ("mmlu.csv", '"Ann has 2, Bo 3; ""how"" many?",5\n\nAnd then?,7\n'),
        ("excel.csv", '\ufeff"Ann has 2, Bo 3; ""how"" many?";5\r\nAnd then?;7\r\n'),
        ("has_one.csv", 'Input,Expected\n"Ann has 2, Bo 3; ""how"" many?",5\nAnd then?,7\n'),
    ],
)
def test_with_names_given_no_row_is_lost(read, name, content):
    cases = read(name, content, header=NAMES)
    assert [(case.input, case.expected) for case in cases] == [
        ('Ann has 2, Bo 3; "how" many?', "5"),
        ("And then?", "7"),
    ]


def test_a_first_row_that_is_taken_for_the_header_is_pointed_out(read, refusal):
    with pytest.warns(UserWarning, match=r"'How many\?'.*header="):
        read("a.tsv", "How many?\t5\nAnd then?\t7\n", input=lambda row: next(iter(row.values())))
    assert "header=[...]" in refusal("a.tsv", "How many?\t5\nAnd then?\t7\n")


def test_names_that_do_not_fit_are_refused(refusal):
    assert "line 1 has 3 cells but header= names 2" in refusal("a.csv", "a,b,c\n", header=NAMES)
    assert "line 1 looks like a title" in refusal("a.csv", "Quiz,\na,b\n", header=NAMES)
    assert "is for CSV" in refusal("a.jsonl", '{"input": 1}', header=NAMES)
    for header in ("input", False, [], ["a", "A"], ["a", ""]):
        assert "a different name for each column" in refusal("a.csv", "a,b\n", header=header)


def test_a_command_gives_that_warning_in_its_own_form(project):
    project.write("a.tsv", "How many?\t5\nAnd then?\t7\n")
    project.write_eval('evaluate(name="qa", cases=dataset("a.tsv", input=str), task=str, scorers=[exact])')
    for words in ([], ["--dry"]):
        said = " ".join(project.cli("run", *words).text.split())
        assert "a.tsv: ['How many?', '5'] is taken for the header" in said and "UserWarning" not in said

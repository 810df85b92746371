"""`--junit` and `--output markdown`: files that other programs read, whatever users' text is in them."""

from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from evalstand.report.blocks import Cell, Column, Heading, Notice, Table, Text
from evalstand.report.markdown_text import markdown_lines

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def totals(element):
    return [int(element.get(name)) for name in ("tests", "failures", "errors", "skipped")]


def outcomes(suite):
    return {test.get("name"): [child.tag for child in test] for test in suite}


def texts(markdown):
    """What a reader sees in each paragraph, heading, item and cell. Any formatting but code and bold fails."""
    inlines = [token.children for token in MARKDOWN.parse(markdown) if token.type == "inline"]
    assert {each.type for children in inlines for each in children} <= {
        *("text", "code_inline", "strong_open", "strong_close")
    }
    return ["".join(each.content for each in children) for children in inlines]


def test_junit_has_a_suite_for_each_eval_a_test_for_each_slot_and_the_gates(project):
    project.write_eval("""
        def brittle(output, expected):
            return 1 / (expected - 3) < 9

        evaluate(name="qa", cases=numbered(4), task=lambda n: [0, -1, None, 3][n] + 0, scorers=[exact, brittle],
                 threshold={"exact": 0.9, "brittle": 0.5})
        evaluate(name="twice", cases=numbered(1), task=abs, scorers=[exact], repeat=2)
        experiment(name="a")
        experiment(name="b", evals=["twice"])
    """)
    project.cli("run", "--junit", "out/new/junit.xml", "--baseline", "a", code=1)
    root = ElementTree.parse(project.root / "out/new/junit.xml").getroot()
    suites = {suite.get("name"): suite for suite in root}
    assert {name: outcomes(suite) for name, suite in suites.items()} == {
        "a / qa": {"c0": [], "c1": ["failure"], "c2": ["error"], "c3": ["failure"]},
        "a / twice": {"c0#1": [], "c0#2": []},
        "b / twice": {"c0#1": [], "c0#2": []},
        "gates": {"a / qa: exact": ["failure"], "a / qa: brittle": [], "b / twice: baseline": []},
    }
    assert (totals(root), totals(suites["a / qa"])) == ([11, 3, 1, 0], [4, 2, 1, 0])
    assert all(float(each.get("time")) >= 0 for each in (root, *root))
    _, wrong, raised, broken = suites["a / qa"]
    assert wrong[0].text.endswith("input:    1\nexpected: 1\noutput:   -1")
    assert raised[0].get("message").startswith("TypeError")
    assert broken[0].get("message").startswith("brittle broke: ZeroDivisionError")
    assert "is below the threshold of 0.9" in suites["gates"].find("*/failure").get("message")


def test_junit_is_well_formed_whatever_names_outputs_and_errors_hold(project):
    project.write_eval(r"""
        ODD = "<a b='c'>&amp;]]> \x00\x1b[31m\x0b\ud800\ufffe\uffff é😀"

        def task(n):
            if n == 1:
                raise ValueError(ODD)
            return [ODD, None, b"\xff\x00", "x" * 100_000][n]

        cases = [Case(id=f'<"&\uffff{n}', input=n, expected=ODD + "!") for n in range(4)]
        evaluate(name='q<&">', cases=cases, task=task, scorers=[exact])
    """)
    project.cli("run", "--junit", "junit.xml", "--no-store", code=1)
    path = project.root / "junit.xml"
    [suite] = ElementTree.parse(path).getroot()
    assert (suite.get("name"), suite[0].get("name"), totals(suite)) == ('q<&">', '<"&\\uffff0', [4, 3, 1, 0])
    for problem in (suite[0][0], suite[1][0]):
        assert r"<a b='c'>&amp;]]> \x00\x1b[31m\x0b" in problem.text
        assert r"\ufffe\uffff é😀" in problem.text
    assert path.stat().st_size < 20_000


def test_a_junit_file_that_cannot_be_written_is_exit_2(project):
    project.write_eval("evaluate(name='qa', cases=numbered(1), task=lambda n: Path('taken').touch())")
    assert "taken" in project.cli("run", "--junit", "taken/junit.xml", code=2).err


def test_markdown_is_all_of_stdout_with_the_figures_gates_and_failures(project):
    project.write_eval(r"""
        def task(n):
            print("noise")
            return n or "**a** | <b>\n@octocat \x1b[0m"

        evaluate(name="my_qa", cases=numbered(4), task=task, scorers=[exact], repeat=2)
    """)
    markdown = project.cli("run", "--output", "markdown", "-s", code=1).out
    assert markdown.startswith("### evalstand: failed\n\n| Eval |")
    assert "noise" not in markdown
    assert markdown.replace("\n", "").isprintable()
    for line in (
        "\nmy_qa: pass@2 75.0%, pass^2 75.0%",
        "\n- Failed: my_qa: 2 failed, of 8.\n",
        "\n| my_qa | c0#1 | fail |",
    ):
        assert line in markdown
    assert r"**a** | <b> @octocat \x1b[0m" in texts(markdown)


@pytest.mark.parametrize(
    "text",
    [
        *("*a* _b_ __c__ ~~d~~ `e` ``f", "[a](b) ![c](d) [^1]", "<img src=x> <!-- &amp; &#35;", "a|b \\| c\\"),
        *("# a", "a #", "> a", "- a", "+ a", "---", "___", "1. a", "12) a", "2024.", "```", "[a]: b"),
        *("@a|@b`@c\\", "`@a`", "*@a* <https://a.example/_b_>", "@a"),
    ],
)
def test_users_text_reads_as_it_was_written_in_every_block(text):
    blocks = [Heading(text), Text(text), Text(text, "lead"), Notice("n", [text]), Table([Column("t")], [[Cell(text)]])]
    assert texts("\n".join(markdown_lines(blocks))) == [text, text, text, "n", text, "t", text]


@pytest.mark.parametrize(
    "word",
    [
        *("@octocat", "(@org/team)", "é@octocat", "#12", "GH-12", "org/repo#12", "org/repo@a1b2c3d", ":tada:", ":+1:"),
        *("https://a.example/b", "www.a.example", "me@a.example"),
    ],
)
def test_what_github_would_link_or_notify_is_set_as_code(word):
    assert next(markdown_lines([Text(f"see {word} now")])) == f"see `{word}` now"


@pytest.mark.parametrize("text", ["pass@2", "c0#1", "6b_verification", "$0.0140", "-4.3", "+0.5", "-", "12:30:45"])
def test_our_own_labels_and_figures_are_left_alone(text):
    assert next(markdown_lines([Text(text)])) == text


def test_a_path_that_cannot_be_a_file_is_refused_before_anything_runs(project):
    project.write_eval('evaluate(name="qa", cases=numbered(1), task=lambda n: Path("ran").touch())')
    project.write("reports/old.xml", "")
    for flag in ("--junit", "--html"):
        assert "reports" in project.cli("run", flag, "reports", code=2).err
        assert "since qa_eval.py is a file" in project.cli("run", flag, "qa_eval.py/a/b", code=2).err
    assert not (project.root / "ran").exists()
    assert "since qa_eval.py is a file" in project.cli("build", "--single-file", "qa_eval.py/a.html", code=2).err

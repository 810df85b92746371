"""A project's own pages: a report file, notes and templates."""

import json

import pytest

EVAL = """
cases = [Case(f"c{n}", n, n, {"size": "big" if n > 5 else "small"}) for n in range(10)]
def task(n, ctx):
    assert n != 9
    return n if n % 3 or ctx.repeat else -1
evaluate(name="qa", cases=cases, task=task, scorers=[exact, lambda output: 0.5], repeat=2)
"""


def report(project, body):
    project.write("mine.py", "from evalstand.report import *\ndef pages(sample):\n    " + body)


def page(project, folder):
    [path] = project.site.glob(f"{folder}/*.html")
    return path.read_text("utf-8")


@pytest.fixture
def recorded(project):
    project.write_eval(EVAL)
    project.cli("run", "-k", "not c1", code=1)
    return project


def test_calculations_agree_with_the_built_in_figures_retries_included(recorded):
    recorded.cli("run", "--rerun", "failed", "-k", "not c1", code=1)
    figures = "[(m.value, m.interval, m.measured, m.expected) for m in (PASS_RATE(sample), MEAN_SCORE(sample))]"
    report(recorded, f"return Page('P', Text(repr({figures})))")
    [ours] = recorded.cli("show", "--json").json["experiments"]
    [text] = recorded.cli("show", "--report", "mine.py", "--page", "p", "--json").json["blocks"]
    assert ours["retried"]
    assert text["text"] == repr([(n["value"], n["interval"], n["measured"], 20) for n in ours["headline"].values()])


def test_one_page_reads_alike_in_html_json_and_the_terminal(recorded):
    report(
        recorded,
        """yield Page("By size", [
        "Some <b>text</b>",
        Table(["Size", "Pass rate", "Mean input", "Count", "Unknown"],
              [[size, PASS_RATE(part), Calculation("In", lambda each: each.input)(part), len(part), None]
               for size, part in sample.by("size").items()]),
        Chart("Bars", [Series("s", [Point("a", 2), Point("b", float("nan"))])]),
    ])""",
    )
    recorded.cli("build", "--report", "mine.py", code=0)
    [document] = recorded.site.glob("api/pages/by-size-*.json")
    cells = [cell["text"] for cell in json.loads(document.read_bytes())["blocks"][1]["rows"][0]]
    assert cells == ["big", "62.5%", "7.5", "8", "-"]
    html, text = page(recorded, "pages"), recorded.cli("show", "--report", "mine.py", code=0).out
    assert all(f">{cell}<" in html and cell in text for cell in cells)
    assert "Some &lt;b&gt;text" in html
    assert html.count("<rect") == 1
    assert "62.5% (11.8%–95.4%; 2 crashed)" in text
    assert ">By size</a>" in (recorded.site / "index.html").read_text("utf-8")


def test_the_report_runs_again_only_when_something_that_it_used_changes(recorded):
    recorded.write("helper.py", "def word():\n    return open('word.txt').read()\n")
    recorded.write("word.txt", "first")
    report(recorded, "import helper; print('noise'); return [Page('P', [helper.word()])]")
    recorded.write("pyproject.toml", '[tool.evalstand]\nreport = "mine.py"\n')
    assert recorded.cli("build", "--json", code=0).json["written"]
    assert "noise" not in recorded.cli("build", code=0).text
    recorded.write("word.txt", "second")
    assert "custom: report: the file word.txt changed" in recorded.cli("build", "--explain").out
    assert "second" in page(recorded, "pages")
    recorded.write("helper.py", "def word():\n    return 'third'\n")
    recorded.cli("build", code=0)
    assert "third" in page(recorded, "pages")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return (", "mine.py line 3: SyntaxError"),
        ("raise SystemExit(0)", "mine.py line 3: SystemExit"),
        ("pass", "gave nothing"),
        ("return [Page('P', [3])]", "line 3: The page 'P' holds a value of the type int, which is no block"),
        ("return PageFamily('F', {'k': sample}, lambda *_: [{}])", "The page 'F: k' holds a value of the type dict"),
        ("return [Page('P', []), Page('P', [])]", "Two pages have the title 'P'"),
        ("return [Page('P', [Table(['a'], [[1, 2]])])]", "line 3: Row 1 of a Table has 2 cells"),
        ("return [Page('P', [Chart('c', [], kind='bar')])]", "Did you mean 'bars'?"),
        ("return Page('P', Figures(Figure('a', '1')))", "line 3: Figures takes a list of Figures, such as"),
        ("return Page('P', Figures([PASS_RATE(sample)]))", "one of them is of the type Measure"),
        ("return Page('P', Chart('c', Series('s', [])))", "line 3: Chart 'c' takes a list of Series"),
        ("return Page('P', Table(['a'], [[Cell('x', link=sample[0])]]))", "line 3: A link is text"),
        ("return Page('P', [], facts=3)", "line 3: A Page's facts are a list"),
        ("sample.by('statos')", "Did you mean 'status'"),
        ("Calculation('n', lambda each: 7, 'percent')(sample)", "'n' gave 7 for 'c0'"),
    ],
)
def test_a_mistake_in_a_report_is_named(varied, tmp_path, body, message):
    (tmp_path / "mine.py").write_text("from evalstand.report import *\ndef pages(sample):\n    " + body)
    done = varied.cli("show", "--report", tmp_path / "mine.py", "-e", "big", code=2)
    assert message in done.err


def test_notes_become_pages_that_link_to_each_other_and_run_nothing(varied):
    [plan], [why] = (list(varied.site.glob(f"notes/*{name}*.html")) for name in ("plan", "why"))
    html = plan.read_text("utf-8")
    assert "<h1>The plan</h1>" in html
    assert f'<a href="../notes/{why.name}">why</a>, <a>a file</a> and &lt;script&gt;' in html
    assert "<strong>questions</strong>" in (varied.site / "about.html").read_text("utf-8")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_note_as_windows_saves_it_is_the_same_note(project, encoding):
    project.write("pyproject.toml", '[tool.evalstand]\nnotes = ["a.md", "none/*.md"]\n')
    project.write("a.md", "---\r\ntags: x\r\n---\r\n# Café\r\n\r\n- one\r\n".encode(encoding))
    assert "'none/*.md', but no file fits it" in project.cli("build", code=0).err
    assert "<h1>Café</h1>" in page(project, "notes")
    assert "<li>one</li>" in page(project, "notes")


def test_templates_and_styles_override_ours(recorded):
    recorded.write(
        "look/page.html", '{% extends "evalstand/page.html" %}{% block footer %}<footer>Acme</footer>{% endblock %}'
    )
    recorded.write("look/custom.css", ":root { --accent: teal }")
    recorded.cli("build", "--templates", "look", code=0)
    assert "<footer>Acme</footer>" in (recorded.site / "index.html").read_text("utf-8")
    assert "teal" in next(recorded.site.glob("assets/*.css")).read_text("utf-8")
    recorded.write("look/page.html", "<p>\n{{ nothing }}")
    assert "look/page.html line 2: UndefinedError" in recorded.cli("build", "--templates", "look", code=2).err
    assert "There is no folder gone" in recorded.cli("build", "--templates", "gone", code=2).err


def test_a_notes_headings_can_be_linked_to_and_its_comments_stay_private(project):
    project.write("pyproject.toml", '[tool.evalstand]\nnotes = "a.md"\n')
    project.write("a.md", "# A\n[down](#part-two) <!-- private\ntodo --> `<!-- shown -->`\n\n## Part two!")
    project.cli("build", code=0)
    html = page(project, "notes")
    assert '<a href="#h-part-two">down</a>' in html and '<h2 id="h-part-two">' in html
    assert "private" not in html and "<code>&lt;!-- shown --&gt;</code>" in html


def test_titles_descriptions_and_every_kind_of_link_in_a_note_work(project):
    project.write_eval("""
        description = "# Routes *tickets*, as [the guide](https://example.org/a) says"
        evaluate(name="qa", description=description, cases=numbered(1), task=lambda n: n, scorers=[exact])
    """)
    project.run()
    project.write("pyproject.toml", '[tool.evalstand]\nnotes = "a.md"\n')
    links = "[ref][1] [mail](mailto:a@example.org) [again](#try-1) [top](#the-new-plan) [same](#the-new-plan-1)"
    headings = "## Try\n## [Try][1]\n## The new plan"
    project.write("a.md", f"# The **new** [`plan`][1]\n{links}\n\n{headings}\n\n[1]: https://example.org/r")
    project.cli("build", code=0)
    html = page(project, "notes")
    assert "<h1>The new plan</h1>" in html and "<title>The new plan ·" in html
    for target in ("https://example.org/r", "mailto:a@example.org", "#h-try-1", "#", "#h-the-new-plan-1"):
        assert f'<a href="{target}"' in html
    assert 'id="h-try-1"' in html and 'id="h-the-new-plan-1"' in html
    assert ">Routes tickets, as the guide says<" in page(project, "runs/*")


def test_a_template_that_gives_nothing_is_refused(project):
    project.write("look/page.html", "")
    assert "gives an empty page" in project.cli("build", "--templates", "look", code=2).err

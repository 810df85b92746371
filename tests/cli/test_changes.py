"""Telling Runs apart: by their notes, and by the diff of their sources, which goes only where it is asked for."""

import re
import shutil
import sys
from urllib.request import urlopen

import pytest
from harness import Project, files_of

from evalstand.record.masking import mask_written_secrets

OLD, NEW = "Answer <b>briefly</b>, in ``` marks.", "Answer <b>zealously</b>, in ``` marks."
EVAL = """
    HARD_CODED_TOKEN = "written-in-the-code-{0}"
    def task(n):
        [Path(name).read_bytes() for name in ("prompt.txt", "secrets.toml", "large.txt")]
        return n
    evaluate(name="qa", cases=numbered(2), task=task, scorers=[exact])
"""


def run_twice(project):
    project.env["SERVICE_KEY"] = "from-the-environment"
    for version, (prompt, note) in enumerate([(OLD, "first try"), (NEW, "more zeal")]):
        project.write("prompt.txt", f"{prompt}\nUse from-the-environment.\n")
        project.write("secrets.toml", f"plain = 'unmaskable{version}'")
        project.write("large.txt", f"{version}" * 200_000)
        project.write_eval(EVAL.format(version))
        assert project.run("-m", note, "--junit", "j.xml")["note"] == note


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    """A project with two Runs, between which its prompt was edited."""
    project = Project(tmp_path_factory.mktemp("edited") / "project")
    run_twice(project)
    yield project
    project.stop_processes()


def has_text(folder):
    return any(b"zealously" in data for data in files_of(folder).values())


def test_the_terminal_names_runs_by_their_notes_and_shows_the_diff(edited):
    compared = edited.cli("compare", code=0).out
    assert compared.startswith("“more zeal” against “first try”\n")
    for text in (compared, edited.cli("show", "latest", code=0).out):
        assert f"  -{OLD}\n  +{NEW}\n   Use [masked SERVICE_KEY].\n" in text
        assert "No diff of large.txt, secrets.toml" in text
        assert "qa_eval.py: no difference shows" in text
    history = edited.cli("history", code=0, env={"COLUMNS": "200"}).out
    assert re.search(r"more zeal, \d\d-\d\d \d\d:\d\d +large.txt, prompt.txt, qa_eval.py and 1 more +run-", history)

    kept = files_of(edited.root / ".evalstand/sources")
    assert len(kept) == 5  # two versions of two files, and .gitignore
    assert not re.search(b"from-the-environment|written-in-the-code|unmaskable", b"".join(kept.values()))
    assert not has_text(edited.record)


def test_sources_enter_a_file_only_when_asked_for_and_never_with_scores_only(edited, tmp_path):
    def built(*words):
        edited.cli("build", "--out", tmp_path / "site", *words, code=0)
        return has_text(tmp_path / "site")

    def printed(*words):
        return ["zealously" in edited.cli("compare", *form, *words).out for form in (["--json"], ["--output=markdown"])]

    assert (printed(), printed("--with-sources")) == ([False, False], [True, True])
    assert "````diff\n@@" in edited.cli("compare", "--output=markdown", "--with-sources").out
    assert [built(), built("--with-sources"), built()] == [False, True, False]
    assert "Give one of them" in edited.cli("build", "--with-sources", "--scores-only", code=2).err
    edited.cli("build", "--single-file", tmp_path / "one/report.html", code=0)
    assert not (
        has_text(tmp_path / "one") or has_text(edited.site) or "zealously" in (edited.root / "j.xml").read_text()
    )

    edited.write("pyproject.toml", "[tool.evalstand]\nwith_sources = true")
    assert (printed(), built(), built("--scores-only")) == ([True, True], True, False)
    edited.write("pyproject.toml", "")


def test_view_on_loopback_shows_the_diff_and_builds_it_into_no_file(edited):
    server = edited.start("view", "--port", 0)
    address = server.stdout.readline().split()[-1]
    [page] = (edited.site / "compare").glob("*--*.html")
    with urlopen(f"{address}compare/{page.name}") as reply:
        assert "<ins>+Answer <b>&lt;b&gt;zealously&lt;/b&gt;,</b> in" in reply.read().decode()
    edited.stop_processes()
    assert "--with-sources puts it here" in page.read_text()
    assert not has_text(edited.site)


def test_push_sends_sources_only_when_asked_and_a_run_is_whole_without_them(origin):
    ours, theirs = origin.clone(), origin.clone()
    run_twice(ours)
    for words, has_diff in [((), False), (("--with-sources",), True)]:
        ours.cli("push", "--yes", *words, code=0)
        theirs.cli("pull", code=0)
        assert ("zealously" in theirs.cli("compare", code=0).out) == has_diff
    shutil.rmtree(ours.root / ".evalstand/sources")
    ours.cli("check", code=0)
    assert ours.run("--resume")["carried"] == 2


def test_experiments_are_compared_by_their_own_prompts_and_long_params(project):
    project.write("prompts/a.txt", "Be kind.\n")
    project.write("prompts/b.txt", "Be strict.\n")
    project.write_eval(
        """
        task = lambda n, ctx: Path(f"prompts/{ctx.params['name']}.txt").read_text() and n
        evaluate(name="qa", cases=numbered(1), task=task, scorers=[exact])
        for name in "ab":
            experiment(name=name, params={"name": name, "system": f"Same.\\nOnly {name}."})
        """
    )
    project.cli("run", code=0)
    text = project.cli("compare", "a", "b", code=0).out
    assert "prompts/a.txt → prompts/b.txt\n  @@ -1 +1 @@\n  -Be kind.\n  +Be strict.\n" in text
    assert "params['system']\n  @@ -1,2 +1,2 @@\n   Same.\n  -Only a.\n  +Only b.\n" in text


def test_python_and_pytest_record_a_note(project):
    project.write_eval("evaluate(name='qa', cases=numbered(1), task=int, scorers=[exact])")
    script = "import evalstand, pytest; evalstand.run(note='script'); pytest.main(['qa_eval.py', '--note', 'tests'])"
    project.finish(project.start("-c", script, program=(sys.executable,)))
    assert [run["note"] for run in project.cli("history", "--json").json["runs"]] == ["tests", "script"]


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ('Client(api_key="abcdefgh", max_tokens=10)', 'Client(api_key="[masked api_key]", max_tokens=10)'),
        ("env['DB_PASSWORD'] = 'correct horse'", "env['DB_PASSWORD'] = '[masked DB_PASSWORD]'"),
        (
            'TOKEN: str = "abcdefgh"\nauth-token: abc123def',
            'TOKEN: str = "[masked TOKEN]"\nauth-token: [masked auth_token]',
        ),
        ('url = "postgres://me:hunter2hunter2@db"', 'url = "postgres://me:[masked url]@db"'),
        (f'connect("sk-{"a1" * 12}")', 'connect("[masked key]")'),
        ('prompt = "The key is to be brief."\ntoken = next_token', None),
    ],
)
def test_a_secret_that_is_written_in_a_source_is_masked(text, masked):
    assert mask_written_secrets(text) == (masked or text)

"""How a site stores its cases: `--compact`, `--keep`, carried rows, and the cache of each Run's facts."""

import json
import pickle
import shutil

import pytest
from harness import Project, files_of, strict_json

from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader
from evalstand.record.schema import Reference
from evalstand.record.stored import StoredRun
from evalstand.results.facts import FactReader
from evalstand.site.builder import Digests
from evalstand.site.cache import BuildCache, CachedFactReader, CachedSlotReader
from evalstand.site.texts import TextReader, TextTable

QA = """
from evalstand import trace
from evalstand.tracing import record_call

def task(question, ctx):
    chat = []
    for step in range(4):
        chat = [*chat, {"role": "user", "content": f"MESSAGE-{step} of a chat about {question['n']}, {ctx.repeat}."}]
        with trace("step", input=chat):
            pass
    record_call(name="ask", model="m", input_tokens=5, output_tokens=1, cost_usd=0.01 if ctx.repeat else None)
    assert question["n"] != 3
    return f"{'long ' * 200}OUTPUT-{question['n']}." if ctx.repeat else "~0"

evaluate(name="qa", cases=dataset("cases.jsonl"), task=task, scorers=[exact], repeat=2,
         columns={"size": lambda result: 1.0})
evaluate(name="other", cases=numbered(3), task=lambda n: n, scorers=[exact])
"""


def write_cases(project, numbers):
    cases = [
        {"input": {"n": n, "text": f"The INPUT-{n}."}, "expected": "~0", "metadata": {"odd": n % 2}} for n in numbers
    ]
    project.write("cases.jsonl", "".join(json.dumps(case) + "\n" for case in cases))


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """Three Runs: a whole one, one that carries it past an inserted case, and one that retries its failures."""
    project = Project(tmp_path_factory.mktemp("resumed") / "project")
    project.write("experiments.py", "from evalstand import experiment\nexperiment(name='a')")
    project.write_eval(QA)
    write_cases(project, range(60))
    project.runs = [project.run()["id"]]
    write_cases(project, [*range(10), 99, *range(10, 60)])
    project.runs += [project.run("--resume")["id"], project.run("--rerun", "failed", "--eval", "qa")["id"]]
    project.cli("build", "--out", "plain", code=0)
    project.cli("build", "--out", "compact", "--compact", code=0)
    return project


def test_a_compact_site_gives_the_same_answers_and_a_plain_one_its_documented_shards(resumed):
    for run in resumed.runs:
        answers = [resumed.cli("show", run, "--json", "--site", site, code=0).out for site in ("plain", "compact")]
        assert answers[0] == answers[1]
        summary = strict_json((resumed.root / "plain/api/runs" / f"{run}.json").read_bytes())
        shards = [strict_json((resumed.root / "plain" / path).read_bytes()) for path in summary["shards"]]
        assert [result for shard in shards for result in shard["results"]] == strict_json(answers[0])["results"]
    assert not list(resumed.root.glob("compact/api/runs/*/"))


def test_a_compact_site_holds_each_text_once_however_often_it_is_carried_or_repeated(resumed):
    files = files_of(resumed.root / "compact")
    first_two = b"".join(data for path, data in files.items() if resumed.runs[2] not in path)
    # Past the first rows, which a page also holds for readers without JavaScript.
    for text in (b"INPUT-50.", b"OUTPUT-50.", b"MESSAGE-0 of a chat about 50, 1."):
        assert first_two.count(text) == 1, [path for path, data in files.items() for _ in range(data.count(text))]


def test_a_carried_slots_facts_are_those_that_the_record_gives(resumed):
    def columns(table):
        found = {name: value for name, value in vars(table).items() if not hasattr(value, "entries")}
        nested = {
            name: (value.ends, columns(value.entries)) for name, value in vars(table).items() if name not in found
        }
        return repr((found, nested))  # NaN equals nothing

    catalog = Catalog.read(resumed.record)
    with SlotReader(catalog) as slots:
        copying = CachedFactReader(slots, BuildCache(None, ""), lambda run: "")
        for run in map(catalog.sealed.get, resumed.runs[1:]):
            index = [each.name for each in run.header.evals].index("qa")
            assert copying.carried(run, index)
            assert columns(copying.facts(run, index)) == columns(FactReader(slots, with_slices=True).facts(run, index))


def test_a_large_runs_attempts_are_found_again_without_reading_its_core(project, monkeypatch):
    project.write_eval('evaluate(name="qa", cases=numbered(1200), task=lambda n: n, scorers=[exact])')
    run_id = project.run("-k", "not c7")["id"]
    catalog, references = Catalog.read(project.record), [Reference(run_id, slot) for slot in (1199, 0, 7, 8, 5000)]

    def attempts(reader):
        return list(map(reader.follow(references), references))

    def cached():
        return CachedSlotReader(catalog, BuildCache(project.root / "kept", ""), Digests(project.root / "digests"))

    from_record = attempts(SlotReader(catalog))
    assert [each and each.slot for each in from_record] == [1199, 0, None, 8, None]
    assert attempts(cached()) == from_record
    monkeypatch.delattr(StoredRun, "core")
    assert attempts(cached()) == from_record


def test_any_data_comes_back_from_a_table_of_texts():
    long = "a text that is long enough to be shared"
    data = {"x": 1.0, "~": ["~", "~1", "~j0", long]}
    values = [json.dumps(data, indent=2), json.dumps(data), {"input": data}, f"{long}…", f"{long} and more"]
    values += [{"input": [[1], [True], [1.0], {"a": long}, {"a": long}]}]
    table = TextTable()
    table.text(f"{long}…")
    table.continue_text(f"{long}…", f"{long} and more")
    packed = json.loads(json.dumps([table.shared(values), table.new_entries()]))
    assert repr(TextReader(packed[1]).restored(packed[0])) == repr(values)
    assert json.dumps(packed).count("1.0") == 2


def test_keep_leaves_old_runs_their_figures_and_changes_no_answer(project):
    project.write_eval('evaluate(name="qa", cases=numbered(4), task=lambda n: f"OUT{n}", scorers=[exact])')
    old, whole = project.run()["id"], project.run()["id"]
    spot_checks = [project.run("--limit", "1")["id"] for _ in range(2)]
    answers = [project.cli("show", *words, "--json").out for words in ([], [old])]
    project.write("pyproject.toml", "[tool.evalstand]\nkeep = 1\ncompact = true\n")
    project.cli("build", code=0)

    files = files_of(project.site)
    with_cases = {path.split("/")[1] for path in files if "/rows-" in path}
    assert with_cases == {whole, spot_checks[1]}  # the whole Run still fills three slots of the current results
    assert b"OUT" not in files[f"runs/{old}/index.html"]
    assert f"evalstand show {old}".encode() in files[f"runs/{old}/index.html"]
    assert old.encode() in files["history.html"]
    assert strict_json(files[f"api/runs/{old}.json"])["counts"]["fail"] == 4
    assert [project.cli("show", *words, "--json").out for words in ([], [old])] == answers
    assert files_of(project.site) == files
    assert "built with --keep" in project.cli("show", old, "--site", project.site, code=2).err

    project.run()
    project.cli("show", code=0)  # it renders no page, so those that are there must still find their rows
    assert {path for path in files if path.endswith(".js")} <= files_of(project.site).keys()
    project.cli("build", "--no-compact", "--keep", "9", code=0)
    assert len(list(project.site.glob("api/runs/*/results-*"))) == 5
    assert "keep must be a whole number" in _with_setting(project, "keep = 0").err


def test_publish_compacts_the_last_builds_choice_and_never_widens_it(origin):
    author = origin.clone()
    author.write_eval('evaluate(name="qa", cases=numbered(1), task=lambda n: n, scorers=[exact])')
    author.commit_and_push()
    old, new = author.run()["id"], author.run()["id"]

    def published(*flags):
        author.cli("publish", "--yes", *flags, code=0)
        return " ".join(origin.git("ls-tree", "-r", "--name-only", "gh-pages"))

    author.cli("build", "--run", new, code=0)
    files = published("--compact")
    assert (old in files, f"{new}/rest-" in files) == (False, True)
    author.cli("build", "--keep", "1", code=0)
    files = published("-e", "qa")
    assert (f"{old}/index" in files, f"{old}/rows-" in files) == (True, False)


def _with_setting(project, line):
    project.write("pyproject.toml", f"[tool.evalstand]\n{line}\n")
    project.cli("show", "--plain", code=0)
    return project.cli("build", code=2)


def test_history_writes_only_the_cache_which_damage_cannot_spoil_and_clean_removes(project):
    project.write_eval('evaluate(name="qa", cases=numbered(4), task=lambda n: n, scorers=[exact])')
    gone = project.run()["id"]
    project.run("--resume")
    listed = project.cli("history", "--json", code=0).json
    facts = project.root / ".evalstand/cache/facts"
    assert not project.site.exists()
    for path in facts.iterdir():
        path.write_bytes(path.read_bytes().replace(b"qa", b"zz"))
    assert project.cli("history", "--json", code=0).json == listed
    project.cli("build", code=0)
    assert strict_json((project.site / "api/runs.json").read_bytes()) == listed

    shutil.rmtree(project.record / "runs" / gone)
    project.cli("build", code=0)
    assert not list(facts.glob(f"{gone}*"))
    assert list(facts.iterdir())
    project.cli("clean", "--site", code=0)
    assert not facts.exists()


def test_the_cache_loads_only_data(tmp_path):
    cache = BuildCache(tmp_path, "")
    for value, loaded in (([1], [1]), (shutil.which, None), (pickle.Pickler, None)):
        cache.save("name", "inputs", value)
        assert cache.load("name", "inputs") == loaded
    cache.save("name", "inputs", [1])
    assert cache.load("name", "others") is None


def test_one_eval_run_again_rebuilds_no_page_of_another(project):
    project.write_eval("for name in 'xy': evaluate(name=name, cases=numbered(3), task=lambda n: n, scorers=[exact])")
    project.write("experiments.py", "from evalstand import experiment\nfor name in 'ab': experiment(name=name)")
    project.cli("run", code=0)
    project.cli("build", code=0)
    project.cli("run", "-e", "a", "--eval", "x", "--limit", "1", code=0)
    assert [name for name in project.cli("build", "--json").json["reasons"] if "cases of" in name] == [
        "html: cases of x"
    ]
    incremental = files_of(project.site)
    project.cli("clean", "--site", code=0)
    project.cli("build", code=0)
    assert files_of(project.site) == incremental

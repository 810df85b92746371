"""Which files are loaded, and which of their cases are selected."""

import pytest

from evalstand.base.errors import UsageError
from evalstand.runner.request import parse_keywords


def declare(name, task="lambda n: n", count=1):
    return f"evaluate(name={name!r}, cases=numbered({count}), task={task}, scorers=[exact])\n"


def names(project, *words, **options):
    return [run["name"] for run in project.cli("run", "--json", *words, code=0, **options).json["runs"]]


def test_a_folder_gives_its_eval_files_and_any_file_can_be_named(project):
    project.write_eval(declare("top"))
    project.write_eval(declare("deep"), "evals/deep/d_eval.py")
    project.write_eval(declare("named"), "evals/other-name.py")
    project.write("env/pyvenv.cfg", "")
    for folder in (".hidden", "node_modules", "env/lib"):
        project.write(f"{folder}/x_eval.py", "raise SystemExit('loaded')")
    project.write("experiments.py", "raise SystemExit('a training script')")

    done = project.cli("run", "--json", code=0)
    assert [run["name"] for run in done.json["runs"]] == ["top", "deep"]
    assert "experiments.py was not loaded" in done.err
    assert names(project, "evals/other-name.py", "evals", "evals/deep/d_eval.py") == ["named", "deep"]

    assert project.run(cwd=project.root / "evals")["filepath"] == "evals/deep/d_eval.py"
    assert list(project.root.rglob(".evalstand")) == [project.root / ".evalstand"]


def test_each_eval_file_imports_its_own_neighbours_and_the_projects_packages(project):
    project.write("at_root.py", "A = 'root'")
    project.write("src/app/__init__.py", "B = 'src'")
    project.write(".env", "FROM_FILE=file\nALREADY=file\n")
    for folder in ("one", "two"):
        project.write(f"{folder}/helper.py", f"NAME = {folder!r}")
        project.write(f"{folder}/late.py", f"NAME = {folder!r}")
        project.write_eval(
            f"""
            import app, at_root, helper
            def task(_):
                import late
                return [helper.NAME, late.NAME, at_root.A, app.B, os.environ["FROM_FILE"], os.environ["ALREADY"]]
            expected = [{folder!r}, {folder!r}, "root", "src", "file", "shell"]
            evaluate(name={folder!r}, cases=[Case("a", 0, expected)], task=task, scorers=[exact])
            """,
            f"{folder}/qa_eval.py",
        )
    project.write("pack/__init__.py", "")
    project.write("pack/tools.py", "def same(n): return n")
    project.write_eval("from .tools import same\n" + declare("relative", "same"), "pack/p_eval.py")

    assert names(project, env={"ALREADY": "shell"}) == ["one", "relative", "two"]


def test_an_eval_file_that_is_only_imported_is_not_run(project):
    project.write_eval("from b_eval import same, make\nmake('made')\n" + declare("a", "same"), "a_eval.py")
    project.write_eval(
        "def same(n): return n\n"
        "def make(name): evaluate(name=name, cases=numbered(1), task=same, scorers=[exact])\n"
        "make('b-made')\n" + declare("b"),
        "b_eval.py",
    )

    assert sorted(names(project)) == ["a", "b", "b-made", "made"]
    assert sorted(names(project, "a_eval.py")) == ["a", "made"]


def test_naming_an_eval_file_finds_the_experiments_and_naming_those_finds_the_evals(project):
    project.write_eval(declare("a"), "evals/a_eval.py")
    project.write_eval(declare("b"), "evals/b_eval.py")
    project.write_eval("experiment(name='both')\nexperiment(name='only-b', evals='b')", "experiments.py")
    project.write_eval("experiment(name='extra', evals=['a', 'b'])", "more/x_experiment.py")

    def ran(*words):
        return {run["name"]: list(run["by_eval"]) for run in project.cli("run", "--json", *words).json["runs"]}

    assert ran("evals/a_eval.py") == {"both": ["a"], "extra": ["a"]}
    assert ran("more/x_experiment.py") == {"extra": ["a", "b"]}


@pytest.fixture
def selectable(project):
    """Every task says which slot it is."""
    for name in ("billing", "search"):
        project.write_eval(
            f"""
            ids = ["refund-short", "Refund-long", "two words", "a::b/0"]
            def task(id):
                with open("executed", "a") as file:
                    file.write(f"{name}:{{id}}\\n")
            evaluate(name={name!r}, cases=[Case(id, id) for id in ids], task=task)
            """,
            f"{name}_eval.py",
        )
    project.write_eval("experiment(name='org/m[1]')\nexperiment(name='small', evals='search')", "experiments.py")
    return project


@pytest.mark.parametrize(
    ("words", "executed"),
    [
        (["-k", "REFUND and not (long or search)"], ["billing:refund-short"]),
        (["--eval", "bill*", "-k", "not short", "--limit", 1, "--repeat", 2], ["billing:Refund-long"] * 2),
        (["-e", "org/m[1]", "--limit", 1], ["billing:refund-short", "search:refund-short"]),
        (["billing_eval.py::a::b/0", "billing_eval.py::two words"], ["billing:a::b/0", "billing:two words"]),
        (["billing_eval.py::a::b/0", ".", "--eval", "billing", "-k", "long"], ["billing:Refund-long"]),
        (["experiments.py::two words", "-e", "sm*"], ["search:two words"]),
    ],
)
def test_only_the_selected_slots_are_executed_and_expected(selectable, words, executed):
    runs = selectable.cli("run", "--json", *words, code=0).json["runs"]

    assert sorted((selectable.root / "executed").read_text().splitlines()) == executed
    assert sum(run["expected"] for run in runs) == len(executed)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["-k", "nothing"], ["select nothing", "-k 'nothing'"]),
        (["--eval", "biling"], ["'biling'", "billing"]),
        (["-e", "smal"], ["'smal'", "small"]),
        (["billing_eval.py::refund-shrt"], ["billing_eval.py has no case 'refund-shrt'", "refund-short"]),
        (["biling_eval.py"], ["biling_eval.py does not exist", "billing_eval.py"]),
        (["pyproject.toml"], ["not a Python file"]),
    ],
)
def test_a_selection_of_nothing_is_refused_with_the_nearest_names(selectable, words, said):
    done = selectable.cli("run", *words, code=2)

    assert [text for text in said if text not in done.err] == [], done.err
    assert not (selectable.root / "executed").exists()
    assert not selectable.record.exists()


@pytest.mark.parametrize(
    ("expression", "fitting"),
    [("a or b and c", ["a", "a b", "b c"]), ("not a and b", ["b", "b c"]), ('"A B"', ["a b"])],
)
def test_k_binds_not_then_and_then_or(expression, fitting):
    assert list(filter(parse_keywords(expression), ["a", "b", "a b", "b c"])) == fitting


@pytest.mark.parametrize(("expression", "found"), [("two words", "'words'"), ("(a", "the end"), ("a or or", "'or'")])
def test_a_malformed_k_says_what_it_found(expression, found):
    with pytest.raises(UsageError, match=f"but found {found}"):
        parse_keywords(expression)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("x = 1\ndef broken(:\n", ["SyntaxError", "z_eval.py:2"]),
        ("import helper\n", ["KeyError: 'NO_SUCH_KEY'", "z_eval.py:1", "helper.py:2"]),
        ("import no_such_package\n", ["no_such_package", "Install it"]),
        ("raise SystemExit(0)\n", ["z_eval.py does not load", "SystemExit"]),
        (
            "import evalstand\nevalstand.evaluate(name='good', cases=[], task=str)\n",
            ["Two Evals are named 'good'", "qa_eval.py:9", "z_eval.py:2"],
        ),
    ],
)
def test_a_file_that_does_not_load_stops_the_batch_before_any_task(project, code, said):
    project.write_eval(declare("good", "lambda n: Path('executed').touch()"))
    project.write("helper.py", "import os\nos.environ['NO_SUCH_KEY']\n")
    project.write("z_eval.py", code)

    done = project.cli("run", code=2)

    assert [text for text in said if text not in done.err] == [], done.err
    assert "evalstand/runner" not in done.err
    assert not (project.root / "executed").exists()


def test_a_project_without_evals_is_told_how_to_get_one(project):
    (project.root / "experiments.py").symlink_to("gone.py")
    assert "evalstand init" in project.cli("run", code=2).err

    project.write("qa_eval.py", "x = 1")
    assert "No Eval is declared in qa_eval.py" in project.cli("run", code=2).err

"""Eval files under pytest."""

import signal
import sys

import pytest
from harness import files_of, wait_until

from evalstand import pytest_plugin
from evalstand.cli.running import run

ONE_WRONG = """
def task(n):
    with open(os.environ["TALLY"], "a") as tally:
        print(n, file=tally)
    print("thinking about", n)
    return "wrong" if n == 1 else n
evaluate(name="qa", cases=numbered(4), task=task, scorers=[exact])
"""


@pytest.fixture
def under_pytest(project):
    """Runs pytest with only the named plugins beside ours, since loading every installed one is slow."""
    project.env |= {"TALLY": str(project.root.parent / "tally"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def invoke(*words, plugins=(), start=False, **options):
        loads = [word for name in ("evalstand", *plugins) for word in ("-p", name)]
        program = (sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *loads)
        return (project.start if start else project.cli)(*words, program=program, **options)

    return invoke


def executed(project):
    return sorted((project.root.parent / "tally").read_text().split())


def test_each_slot_is_an_item_and_the_run_is_recorded(project, under_pytest):
    project.write_eval(f"open(os.environ['TALLY'], 'a').write('loaded ')\n{ONE_WRONG}")
    out = under_pytest("qa_eval.py", code=1).out
    assert "1 failed, 3 passed" in out
    assert "FAILED qa_eval.py::c1" in out
    assert "exact failed\n\ninput:    1\nexpected: 1\noutput:   wrong" in out
    assert ("thinking about 1" in out, "thinking about 2" in out) == (True, False)
    assert executed(project) == ["0", "1", "2", "3", "loaded"]
    assert [result["status"] for result in project.results()] == ["pass", "fail", "pass", "pass"]
    assert project.run("--resume")["carried"] == 4  # the same identity as under `evalstand run`


def test_items_are_named_and_selected_by_case_eval_and_experiment(project, under_pytest):
    project.write_eval("""
        evaluate(name="routing", cases=numbered(2), task=lambda n: n, scorers=[exact], repeat=2)
        evaluate(name="tone", cases=numbered(1), task=lambda n: n, scorers=[exact])
    """)
    project.write_eval('evaluate(name="other", cases=numbered(1), task=str, repeat=2)', "more/other_eval.py")
    project.write_eval('for name in "ab": experiment(name=name, evals="tone")', "experiments.py")
    listed = [line for line in under_pytest("--co", "-q", code=0).out.splitlines() if "::" in line]
    assert listed[:4] == [
        "more/other_eval.py::c0[repeat=1]",
        "more/other_eval.py::c0[repeat=2]",
        "qa_eval.py::c0[eval=tone,experiment=a]",
        "qa_eval.py::c0[eval=tone,experiment=b]",
    ]
    assert not project.record.exists()
    assert "2 passed" in under_pytest("-k", "routing and c1", code=0).out
    assert [(result["case_id"], result["repeat_index"]) for result in project.results()] == [("c1", 0), ("c1", 1)]
    assert "1 failed" in under_pytest("more/other_eval.py::c0[repeat=2]", code=1).out  # unmeasured
    assert "Did you mean 'routing'?" in under_pytest("--eval", "ruoting", code=2).out


def test_cases_run_concurrently_and_errors_and_broken_scorers_fail(project, under_pytest):
    project.write_eval("""
        together = asyncio.Barrier(3)
        async def task(n):
            await asyncio.wait_for(together.wait(), 30)
            return 1 // n
        evaluate(name="qa", cases=numbered(3), task=task, scorers=[lambda output: True, lambda output: 1 / output])
    """)
    out = under_pytest(code=1).out
    assert ("2 failed, 1 passed" in out, "ZeroDivisionError" in out, "<lambda>#2 broke" in out) == (True,) * 3


def test_a_threshold_decides_for_the_evals_but_not_for_other_tests(project, under_pytest):
    project.write_eval(ONE_WRONG)
    assert "meets the threshold of 0.7" in under_pytest("--threshold", "0.7", "--no-store", code=0).out
    assert not project.record.exists()
    project.write("test_other.py", "def test_it(): assert False")
    under_pytest("--evalstand-threshold=0.7", code=1)


def test_under_xdist_no_case_is_executed_twice(project, under_pytest):
    project.write_eval(ONE_WRONG)
    out = under_pytest("-n", "2", "--threshold", "0.7", plugins=["xdist"], code=0).out
    assert ("1 failed, 3 passed" in out, out.count("meets the threshold")) == (True, 1)
    assert executed(project) == ["0", "1", "2", "3"]
    assert len(list(project.record.glob("runs/*"))) == 1


def test_other_plugins_and_conftests_keep_their_options(project, under_pytest):
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--limit')")
    project.write_eval('evaluate(name="qa", cases=numbered(2), task=lambda n: time.sleep(n * 600), scorers=[callable])')
    words = ["--timeout", "1", "--html", "out.html", "--limit", "1"]
    out = under_pytest(*words, plugins=["timeout", "html", "html_fixtures", "metadata"], code=1).out
    assert ("2 failed" in out, "did not finish within 1 s" in out) == (True, True)
    assert "pytest-html" in (project.root / "out.html").read_text()


def test_a_module_that_a_conftest_imported_is_part_of_the_identity(project, under_pytest):
    project.write("app.py", "def answer(n): return n")
    project.write("conftest.py", "import app")
    project.write_eval('import app\nevaluate(name="qa", cases=numbered(2), task=app.answer, scorers=[exact])')
    under_pytest(code=0)
    project.write("app.py", "def answer(n): return 'changed'")
    assert "2 failed" in under_pytest("--resume", code=1).out


def test_a_file_that_does_not_load_is_a_collection_error_and_nothing_runs(project, under_pytest):
    project.write_eval(ONE_WRONG)
    project.write_eval("1 / 0", "zz_eval.py")
    assert "zz_eval.py does not load. ZeroDivisionError" in under_pytest(code=2).out
    assert not project.record.exists()


def test_ctrl_c_seals_the_run_as_cancelled(project, under_pytest):
    project.write_eval("""
        evaluate(name="qa", cases=numbered(2), task=lambda n: Path(os.environ["TALLY"]).touch() or time.sleep(600))
    """)
    process = under_pytest("--evalstand-rerun", "all", start=True)
    wait_until((project.root.parent / "tally").exists)
    process.send_signal(signal.SIGINT)
    done = project.finish(process)
    assert (done.code, "marked as cancelled" in done.text) == (130, True)
    assert ("--resume" in done.text, "rerun" in done.text) == (True, False)  # the two would be refused together


def test_a_file_that_cannot_be_written_is_an_error_and_no_traceback(project, under_pytest):
    project.write_eval('evaluate(name="qa", cases=numbered(1), task=lambda n: Path("taken").touch())')
    done = under_pytest("--evalstand-junit", "taken/junit.xml", code=2)
    assert ("Error: File exists" in done.text, "Traceback" in done.text) == (True, False)


def test_a_project_without_evals_sees_nothing_of_it(project, under_pytest):
    project.write(".env", "FROM_DOTENV=1")
    project.write("model_eval.py", "raise SystemExit('a script of their own')")
    project.write(
        "test_plain.py",
        """
        import os, sys
        def test_it():
            assert [name for name in sys.modules if "evalstand." in name] == ["evalstand.pytest_plugin"]
            assert not {"click", "msgpack", "dotenv"} & set(sys.modules) and "FROM_DOTENV" not in os.environ
        """,
    )
    before, project.env["PYTHONDONTWRITEBYTECODE"] = files_of(project.root), "1"
    assert "evalstand" not in under_pytest("-q", code=0).text
    assert files_of(project.root) == before
    assert "unrecognized arguments: --budget" in under_pytest("--budget=1", code=4).err


def test_it_takes_every_option_of_run():
    spellings = {word for option in run.params for word in [*option.opts, *option.secondary_opts] if word[:2] == "--"}
    assert spellings - {"--json", "--quiet"} == set(pytest_plugin._SHORT) - {"-e"}

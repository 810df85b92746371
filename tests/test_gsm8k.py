"""Four models' published GSM8K solutions, whose pass counts, intervals and paired figures are known."""

import pytest
from browsing import assert_whole
from harness import Project

# Passes of 1,319, and the Wilson interval.
MODELS = {
    "6b_finetuning": (286, [0.1954, 0.2399]),
    "6b_verification": (515, [0.3645, 0.4171]),
    "175b_finetuning": (458, [0.3220, 0.3733]),
    "175b_verification": (742, [0.5356, 0.5891]),
}
SHOWN = {
    "6b_finetuning": ("21.7%", "19.5%–24.0%"),
    "6b_verification": ("39.0%", "36.4%–41.7%"),
    "175b_finetuning": ("34.7%", "32.2%–37.3%"),
    "175b_verification": ("56.3%", "53.6%–58.9%"),
}


@pytest.fixture(scope="module")
def gsm8k(shared, tmp_path_factory):
    """The project, and what its one `run --json` printed."""
    project = Project(tmp_path_factory.mktemp("gsm8k"))
    project.write("solutions.jsonl", (shared / "data/gsm8k/example_model_solutions.jsonl").read_bytes())
    project.write_eval("""
        cases = dataset("solutions.jsonl", input="question", expected="ground_truth")

        def replay(question, ctx):
            return ctx.case.metadata[ctx.model]["solution"]

        evaluate(name="gsm8k", cases=cases, task=replay, scorers=[last_number])
    """)
    project.write(
        "experiments.py",
        f"""
        from evalstand import experiment

        for model in {list(MODELS)}:
            experiment(name=model, model=model)
        """,
    )
    yield project, project.cli("run", "--json", code=1)
    project.stop_processes()


def assert_figures(summaries):
    assert sorted(each["name"] for each in summaries) == sorted(MODELS)
    for each in summaries:
        passes, interval = MODELS[each["name"]]
        assert (each["expected"], each["counts"]["pass"], each["counts"]["fail"]) == (1319, passes, 1319 - passes)
        assert each["pass_rate"] == pytest.approx(passes / 1319)
        assert each["pass_rate_interval"] == pytest.approx(interval, abs=5e-5)


def assert_rows(text):
    for model, figures in SHOWN.items():
        assert any(all(part in line for part in (model, *figures)) for line in text.splitlines()), text


def test_run_gives_each_models_passes_and_interval(gsm8k):
    _, done = gsm8k
    assert_figures(done.json["runs"])
    assert_rows(done.err)


def test_show_gives_the_same_figures(gsm8k):
    project, _ = gsm8k
    assert_figures(project.cli("show", "--json", code=0).json["experiments"])
    assert_rows(project.cli("show", code=0).out)


def test_each_verdict_agrees_with_the_published_label(gsm8k):
    project, done = gsm8k
    run = done.json["runs"][0]
    results = project.results(run)
    assert len(results) == 1319
    assert all((each["status"] == "pass") == each["metadata"][run["name"]]["is_correct"] for each in results)


@pytest.mark.parametrize(
    ("a", "b", "delta", "interval", "fixed", "broken", "p_value", "verdict"),
    [
        ("6b_verification", "175b_finetuning", -0.0432, [-0.0714, -0.0151], 152, 209, "0.00315", "worse"),
        ("175b_finetuning", "175b_verification", 0.2153, [0.1865, 0.2441], 360, 76, "2.89e-45", "better"),
    ],
)
def test_compare_gives_the_paired_figures(gsm8k, a, b, delta, interval, fixed, broken, p_value, verdict):
    found = gsm8k[0].cli("compare", a, b, "--json", code=0).json
    assert (found["shared_cases"], found["fixed"], found["broken"]) == (1319, fixed, broken)
    assert [found["delta"], *found["interval"]] == pytest.approx([delta, *interval], abs=5e-5)
    assert (f"{found['p_value']:.3g}", found["verdict"]) == (p_value, verdict)


def test_compare_finds_the_difference_that_overlapping_intervals_hide(gsm8k):
    text = " ".join(gsm8k[0].cli("compare", "6b_verification", "175b_finetuning", code=0).out.split())
    assert (
        "175b_finetuning is worse than 6b_verification: -4.3 points on 1,319 shared cases "
        "(95% interval -7.1 to -1.5; p = 0.00315), with 152 fixed and 209 broken."
    ) in text
    assert "The first 10 of 209." in text


def test_the_report_gives_the_same_figures_and_each_kind_of_page_opens(gsm8k, tab):
    project, _ = gsm8k
    project.cli("build", code=0)
    tab.goto((project.site / "index.html").as_uri())
    assert_rows("\n".join(" ".join(row.split()) for row in tab.locator("tbody tr").all_inner_texts()))
    assert_whole(tab, project.site, every_page=False)

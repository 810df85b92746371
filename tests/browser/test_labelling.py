"""Labelling in the report, from the first key to the labels in the project. The labels here are model-labelled."""

import json
import shutil

import pytest
from browsing import opened, under_a_sub_path
from durability.wholeness import assert_builds_as_if_clean
from harness import Project

from evalstand.site.labelling import MOST_CASES

EVAL = """
def task(n, ctx):
    return f"<b>{n}</b> " + "long " * 150 + str(ctx.model) if n else 1 / 0

def judged(output):
    return Score("judged", 1.0, True, metadata={"judge_model": "m", "reason": "Its reasoning"})

evaluate(name="qa", cases=numbered(6), task=task, scorers=[judged, lambda output: False])
"""
BY = "model-labelled"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("labelling"))
    project.write_eval(EVAL)
    declared = [f"experiment(name='secret-{letter}', model='{letter}')" for letter in "ab"]
    project.write("experiments.py", "\n".join(["from evalstand import experiment", *declared]))
    project.cli("run")
    return project


def at(page, number, total=10):
    page.locator("h2", has_text=f"{number} of {total} ·").wait_for()


def begin(page):
    page.get_by_label("Your name").fill(BY)
    page.keyboard.press("Enter")


def saved(page, folder):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save labels").click()
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def human(project):
    return [each["by_eval"]["qa"]["human"] for each in project.cli("show", "--json", code=0).json["experiments"]]


def test_labels_given_by_keyboard_are_blind_survive_a_reload_and_are_a_random_sample(recorded, tab, browser, tmp_path):
    project = recorded
    project.cli("build", code=0)
    tab.goto((project.site / "index.html").as_uri())
    tab.get_by_role("link", name="Label outputs here").click()
    begin(tab)
    at(tab, 1)
    shown = tab.locator("#labelling .work").inner_text()
    assert "</b> long" in shown and "…" not in shown
    assert not any(word in shown for word in ("secret", "judged", "Its reasoning"))

    tab.keyboard.type("nfar off\ntToo Long, made up\n")
    tab.reload()
    at(tab, 1)
    tab.keyboard.down("f")
    at(tab, 2)
    tab.keyboard.down("f")  # held down
    tab.keyboard.up("f")
    last = tab.locator(".last").text_content()
    assert "you said fail · judged pass" in last and "Its reasoning" in last and "secret" not in last
    for number, key in enumerate("ppu", 3):
        tab.keyboard.press(key)
        at(tab, number)
    assert "secret-" in tab.locator(".last").inner_text()
    tab.reload()
    at(tab, 5)
    tab.keyboard.press("z")
    at(tab, 4)
    tab.keyboard.press("p")
    at(tab, 5)
    tab.get_by_label("Question").select_option("judged")
    at(tab, 1)
    tab.keyboard.press("f")
    at(tab, 2)

    file = saved(tab, tmp_path)
    assert f"Stored 5 labels by {BY}" in project.cli("review", "--from", file, code=0).out
    assert [(each["labelled"], each["sampled"]) for each in human(project)] == [(2, 2), (2, 2)]
    [stored] = (project.root / "labels").glob("*.txt")
    lines = [json.loads(line) for line in stored.read_text("utf-8").splitlines()[1:]]
    assert [(each["label"], each.get("scorer"), each.get("note"), each.get("tags")) for each in lines] == [
        ("fail", None, "far off", ["too long", "made up"]),
        ("fail", "judged", None, None),
        *[("pass", None, None, None)] * 3,
    ]

    corrected = stored.read_text("utf-8").replace("far off", "on reflection").replace('"at":"2', '"at":"3')
    stored.write_text(corrected, "utf-8")
    assert "For 1 of them, a later label" in " ".join(project.cli("review", "--from", file, code=0).out.split())
    assert stored.read_text("utf-8") == corrected

    # In another browser, the same person goes on from what the project has.
    assert_builds_as_if_clean(project)
    with opened(browser) as other, under_a_sub_path(project.site) as served:
        other.goto(served.replace("index.html", "label.html"))
        begin(other)
        at(other, 5)
    shutil.rmtree(project.root / "labels")


def test_a_phone_labels_a_compact_single_file_and_the_file_can_be_dropped_into_labels(recorded, browser, tmp_path):
    project = recorded
    project.cli("build", "--compact", "--out", tmp_path / "site", "--single-file", tmp_path / "report.html", code=0)
    with opened(browser, viewport={"width": 360, "height": 640}, has_touch=True, is_mobile=True) as page:
        page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
        page.goto((tmp_path / "report.html").as_uri())
        page.get_by_role("link", name="Label", exact=True).tap()
        page.get_by_label("Your name").fill(BY)
        page.keyboard.press("Enter")
        for number in range(1, 11):
            at(page, number)
            box = page.get_by_role("button", name="Pass").bounding_box()
            assert box["y"] + box["height"] <= 640 and box["height"] >= 44
            page.get_by_role("button", name="Pass").tap()
        page.get_by_text("You have labelled all 10 outputs.").wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert "will not keep your work" in page.get_by_role("alert").inner_text()
        saved(page, project.root / "labels")
    assert [each["pass_rate"] for each in human(project)] == [pytest.approx(5 / 6)] * 2
    shutil.rmtree(project.root / "labels")


def test_what_is_built_for_labelling_is_bounded_holds_no_text_and_is_not_in_scores_only(project):
    project.write_eval(EVAL.replace("numbered(6)", f"numbered({MOST_CASES + 20})"))
    project.cli("run")
    project.cli("build", code=0)
    [script] = [path.read_text("utf-8") for path in project.site.glob("label/*.js")]
    assert script.count('"key"') == MOST_CASES and "long" not in script
    project.cli("build", "--scores-only", code=0)
    assert not list(project.site.glob("label*/*")) and not (project.site / "label.html").exists()
    assert "label.html" not in (project.site / "index.html").read_text("utf-8")


def test_of_a_pair_the_chosen_output_is_stored_as_the_better_on_whichever_side_it_was(project, tab):
    project.write_eval("""
        def better(output):
            return Score("better", 1.0, metadata={"rival_output": "theirs", "choices": ["A", "B"]})
        evaluate(name="qa", cases=numbered(6), task=lambda n: "ours", scorers=[better])
    """)
    project.cli("run")
    project.cli("build", code=0)
    tab.goto((project.site / "label.html").as_uri())
    begin(tab)
    tab.get_by_label("Question").select_option("better")
    tab.locator("h2", has_text="Which is better?").wait_for()
    keys = []
    for number in range(1, 7):
        at(tab, number, total=6)
        keys.append("ab"[tab.locator(".answers pre").all_inner_texts().index("theirs" if number == 6 else "ours")])
        tab.keyboard.press(keys[-1])
    tab.get_by_text("You have labelled all").wait_for()
    assert set(keys[:5]) == {"a", "b"}
    project.cli("review", "--from", saved(tab, project.root), code=0)
    [stored] = (project.root / "labels").glob("*.txt")
    assert [json.loads(line)["label"] for line in stored.read_text("utf-8").splitlines()[1:]] == ["pass"] * 5 + ["fail"]

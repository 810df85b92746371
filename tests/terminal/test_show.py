"""`show` on a terminal."""

import re
import shutil

from wcwidth import wcswidth


def test_from_experiments_down_to_a_case_and_back(terminal, varied):
    terminal.start(varied, "show")
    terminal.shows("big ranks first", "> coin <i>  1  big", "leader", "Page: Rates")
    terminal.press("j", "Down", "Enter")
    terminal.shows("113 of 135 pass; 2 crashed", "> c0", "114 pass, 20 fail, 2 error", "cost $0.5200")
    terminal.press("f")
    terminal.shows("failures only · 23 of 136 shown", without=["c1 "])
    terminal.press("/", "C", "1", "x", "BSpace", "Enter")
    terminal.shows("failures only · /C1 · 4 of 136 shown")
    terminal.press("j", "y")
    terminal.shows("Copied c100")
    assert terminal.tmux("show-buffer") == "c100"
    terminal.press("Enter")
    terminal.shows("✗ fail  c100", "SECRET-input 100", "SECRET-answer 100", "SECRET-answer -1", "SECRET-reason")
    terminal.press("G")
    terminal.shows("model call", "system: SECRET-system", "SECRET-log")
    terminal.press("Right")
    terminal.shows("✗ fail  c110")
    terminal.press("Escape", "Escape")
    terminal.shows("failures only · 23 of 136 shown", "> c110")
    terminal.press("f", "G", "k", "k", "k", "k", "k", "Enter")
    terminal.shows("../x", "</script><b>bold</b> <think>a</think> [/INST] \\x1b[2J")
    terminal.press("?")
    terminal.shows("copy the case id")
    terminal.press("?", "Escape", "s")
    terminal.shows("Scorers")
    terminal.press("Escape", "Escape", "j", "j", "Enter")
    terminal.shows("Rates", "83.7% (76.6%–89.0%; 2 crashed, 135 of 136 measured)", without=["Page:"])
    terminal.press("q")
    terminal.shows("exit 0, restored", without=["Rates"])


def test_history_opens_a_run_and_compares_any_two(terminal, varied):
    terminal.start(varied, "show", "latest", "-e", "big")
    terminal.shows("has 2 Evals", "> c0")
    terminal.press("c")
    terminal.shows("is inconclusive", "1 fixed and 1 broken")
    terminal.press("G")
    terminal.shows("Broken in B", "c5")
    terminal.press("Escape", "h")
    terminal.shows("History", "small / qa")
    terminal.press("Space", "G", "c")
    terminal.shows("big against small")
    terminal.press("Escape", "Enter")
    terminal.shows("small (run-")
    terminal.press("c")
    terminal.shows("has no earlier Run")
    terminal.press("C-c")
    terminal.shows("exit 130, restored")


def test_comparing_with_the_previous_run_passes_over_a_spot_check(terminal, project):
    project.write_eval('evaluate(name="qa", cases=numbered(7), task=str, scorers=[lambda output: True])')
    project.run()
    project.run("--limit", "2")
    project.run()
    terminal.start(project, "show", "latest")
    terminal.shows("> c0")
    terminal.press("c")
    terminal.shows("7 shared cases")


def test_a_published_folder_opens_with_no_record(terminal, varied, project):
    shutil.copytree(varied.site, project.root / "copy")
    result = project.cli("show", "latest", "-e", "big", "--site", "copy", "--json", code=0).json["results"][7]
    assert project.cli("show", "--site", "copy", "--json", code=0).json == varied.cli("show", "--json").json
    assert "is not a report" in project.cli("show", "--site", ".", code=2).err
    terminal.start(project, "show", result["locator"], "--site", "copy")
    terminal.shows("! error  c7", "KeyError")
    terminal.press("Escape")
    terminal.shows("> c7")
    terminal.press("h")
    terminal.shows("History")
    terminal.press("Space", "G", "c")
    terminal.shows("holds no comparison of those two")
    assert not (project.root / ".evalstand").exists()


def test_wide_characters_line_up_with_no_colour_and_after_a_resize(terminal, project):
    project.write_eval("""
        cases = [Case(name, "入力" * 40, "x") for name in ("日本語のケース", "plain", "emoji 🎉")]
        evaluate(name="qa", cases=cases, task=lambda text: "出力 " * 60 + "END", scorers=[exact])
    """)
    project.run()
    terminal.start(project, "show", "latest", NO_COLOR="1")
    for width in (80, 132, 50):
        terminal.tmux("resize-window", "-x", str(width), "-y", "24")
        text = terminal.shows(
            "plain", *["入力"] * (width > 100), without=["入力"] * (width < 100) + ["出力"] * (width < 60)
        )
        assert len({wcswidth(line.partition("✗")[0]) for line in text.splitlines() if "✗" in line}) == 1
    assert not re.search(r"\x1b\[(\d+;)*[349][0-8]\b", terminal.text("-e"))
    terminal.press("Enter")
    terminal.shows("END")

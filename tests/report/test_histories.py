"""Random histories against the plain model in model.py: every view and gate must agree with it."""

import re
import shutil
from xml.etree import ElementTree

import pytest
from durability.rounds import rounds
from harness import Project, strict_json
from report import model

from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader
from evalstand.report import formatting as fmt

CASES = 12
EVAL = f"""
from random import Random
from evalstand.tracing import record_call

VERSION = Path("version.txt").read_text()

def task(n, ctx):
    record_call(name="ask", cost_usd=0.01)
    if os.environ.get("KILL") == str(n):
        os.kill(os.getpid(), 9)
    chance = Random(f"{{VERSION}} {{ctx.model}}")
    letters = chance.choice(["ppppf", "pppffePFs", "pfeee", "pppfPPF"])
    letter = Random(f"{{VERSION}} {{ctx.model}} {{n}} {{ctx.repeat}}").choice(letters)
    if letter == "e" or os.environ.get("CRASH") == f"{{ctx.model}} c{{n}} {{ctx.repeat}}":
        raise RuntimeError("down")
    return "p" if letter == "f" and os.environ.get("LUCKY") else letter

def right(output):
    return Score.skip("right") if output == "s" else output in "pP"

def brittle(output, expected, case):
    return Score.skip("brittle") if output == "s" or case.input == 3 else 1 / output.islower()

evaluate(name="qa", cases=numbered({CASES}), task=task, scorers=[right, brittle])
for name in "ab":
    experiment(name=name, model=name, concurrency=1)
"""
SELECTIONS = [
    (),
    (),
    ("--repeat", 2),
    ("--limit", 3),
    ("-e", "a", "-k", "c1", "--repeat", 3),
    ("--shard", "1/2"),
    ("--shard", "2/2"),
    ("--budget", 0.04),
    ("--resume",),
    ("--rerun", "failed"),
]
THRESHOLD = 0.45


def near(value):
    return None if value is None else pytest.approx(value, abs=1e-9)


def letter_of(attempt):
    letter = {"pass": "p", "fail": "f", "error": "e", "skipped": "s", "unmeasured": "?"}[attempt.status]
    return letter.upper() if attempt.broken_scorers else letter


class History:
    """A project, and the model's record of what was done to it."""

    def __init__(self, root):
        self.project, self.runs = Project(root), {"a": [], "b": []}
        self.project.write_eval(EVAL)

    def edit(self, version):
        self.version = version
        self.project.write("version.txt", str(version))

    def command(self, *words, **env):
        """Give a command that makes Runs, and hold what it says of them against the model."""
        done = self.project.cli(*words, "--json", env=env)
        with SlotReader(Catalog.read(self.project.record)) as reader:
            for summary in done.json["runs"]:
                slots = {
                    (slot.case_id, slot.repeat): "".join(map(letter_of, (slot.attempt, *slot.retried)))
                    if slot.attempt
                    else "?"
                    for slot in reader.all_slots(reader.catalog.sealed[summary["id"]])
                }
                run = model.Run(
                    summary["id"], summary["name"], self.version, summary["shard"], summary["repeat_n"], slots, CASES
                )
                self.runs[run.experiment].insert(0, run)
                assert_figures(summary["by_eval"]["qa"], slots)
        return done

    def run(self, selection, **env):
        done = self.command("run", *selection, "--gate", f"pass_rate>={THRESHOLD}", "--junit", ".junit.xml", **env)
        failures = 0
        for summary in done.json["runs"]:
            floor = model.rate(self.runs[summary["name"]][0].slots, model.GATE)
            [check] = summary["gates"]
            assert (check["value"], check["met"]) == (near(floor), None if floor is None else floor >= THRESHOLD)
            failures += (check["met"] is False) + bool(summary["stopped"])
        assert done.code == bool(failures)
        suite = ElementTree.parse(self.project.root / ".junit.xml").find("testsuite[@name='gates']")
        assert int(suite.get("failures")) == failures

    def adopt(self, command):
        """Rescoring or accepting a Run gives it no slot that it lacked, and takes none away."""
        source = self.runs["a"][0]
        if source.cases and (command == "accept" or source.version == self.version):
            self.command(command, source.id)
            unfinished = [{place for place, tries in run.slots.items() if tries == "?"} for run in self.runs["a"][:2]]
            assert unfinished[0] >= unfinished[1]

    def overview(self):
        self.project.cli("build", code=0)
        return strict_json((self.project.site / "api/current.json").read_bytes())

    def check_views(self):
        current, slots = self.overview(), {}
        shown = {each["name"]: each["by_eval"]["qa"] for each in current["experiments"]}
        texts = [self.project.cli("show", code=0).out, (self.project.site / "index.html").read_text("utf-8")]
        for name, runs in self.runs.items():
            matching, filled = model.current(runs, self.version)
            assert shown[name]["stale"] == (not matching)
            if not matching:
                continue
            slots[name] = filled
            assert_figures(shown[name], filled)
            assert all(fmt.percent(model.rate(filled, model.HEADLINE)) in text for text in texts)
            main, since = model.fullest(matching), shown[name]["since_previous"]
            earlier = model.previous(runs, main) if main.cases else None
            assert (since and (since["a_run"], since["b_run"])) == (earlier and (earlier.id, main.id))
            assert not since or counts_of(since) == model.changes(earlier.slots, main.slots)
        if len(slots) == 2:
            a, b = (model.rate(slots[name], model.GATE) or 0 for name in "ab")
            assert a == near(b) or (a > b) == (shown["a"]["rank"] < shown["b"]["rank"])
            assert counts_of(current["comparisons"][0]["by_eval"]["qa"]) == model.changes(slots["a"], slots["b"])
        listed = {run["id"]: run for run in self.project.cli("history", "--json", "-n", 99).json["runs"]}
        for run in (*self.runs["a"], *self.runs["b"]):
            assert_figures(listed[run.id]["by_eval"]["qa"], run.slots)

    def fork(self, name):
        copy = History(self.project.root.with_name(name))
        shutil.copytree(self.project.root, copy.project.root, dirs_exist_ok=True)
        copy.runs, copy.version = {name: list(runs) for name, runs in self.runs.items()}, self.version
        return copy

    def gate(self, **env):
        """Run `a` against the latest baseline, and return all that is then said of its quality."""
        done = self.command("run", "-e", "a", "--baseline", "latest", **env)
        [summary], (run, *earlier) = done.json["runs"], self.runs["a"]
        tested, baseline = summary["baseline"]["by_eval"]["qa"], model.fullest(earlier)
        assert tested["a_runs"] == [baseline.id]
        assert counts_of(tested) == model.changes(baseline.slots, run.slots, model.GATE)
        new_errors = model.error_rate(run.slots, baseline.slots)
        assert tested["new_error_rate"] == near(new_errors)
        assert done.code or not (new_errors > 0.1 + 1e-9 or tested["verdict"] == "worse")
        [figures] = [each["by_eval"]["qa"] for each in self.overview()["experiments"] if each["name"] == "a"]
        return {
            "headline": figures["headline"]["pass_rate"]["value"],
            "scorer": figures["by_scorer"]["brittle"]["headline"]["value"],
            "floor": figures["pass_rate_floor"],
            "rank": -figures["rank"],
            "verdict": ["worse", "inconclusive", "better"].index(tested["verdict"]),
            "delta": tested["delta"],
            "gate": -done.code,
        }


def assert_figures(figures, slots):
    letters = "".join(tries[0] for tries in slots.values())
    shown = figures["headline"]["pass_rate"]
    assert figures["expected"] == len(slots)
    assert figures["pass_rate"] == near(model.rate(slots, model.COMPLETED))
    assert figures["pass_rate_floor"] == near(model.rate(slots, model.GATE))
    assert figures["error_rate"] == near(model.error_rate(slots))
    assert shown["value"] == near(model.rate(slots, model.HEADLINE))
    assert [shown["crashed"], shown["measured"], shown["expected"]] == [
        len(re.findall(pattern, letters)) for pattern in ("e", "[pfe]", "[^s]")
    ]


def counts_of(tested):
    return tested["shared_cases"], tested["fixed"], tested["broken"]


def take_a_step(history, chance):
    step = chance.choice(["run"] * 5 + ["edit", "edit", "kill", "rescore", "accept"])
    print(step, end=" ")
    if step == "run":
        selection = chance.choice(SELECTIONS)
        print(selection)
        history.run(selection, LUCKY=chance.choice(["", "1"]) if "--rerun" in selection else "")
    elif step == "edit":  # with so few versions, many edits are undos
        history.edit(history.version - history.version % 3 + chance.randrange(3))
    elif step == "kill":
        assert history.project.cli("run", "-e", "a", env={"KILL": "5"}).code == -9
    else:
        history.adopt(step)


def test_every_view_and_gate_agrees_with_the_model_and_none_can_be_fooled(tmp_path):
    for number, chance in enumerate(rounds(1, "histories")):
        history = History(tmp_path / f"history-{number}")
        history.edit(3 * chance.randrange(1000))
        history.run(())
        for step in range(9):
            take_a_step(history, chance)
            if step % 3 == 2:
                history.check_views()

        history.run(())
        settled = history.overview()
        spot_checked = history.fork(f"spot-checked-{number}")
        spot_checked.run(chance.choice([("--limit", 3), ("-k", "c1", "--repeat", 3), ("--budget", 0.04)]))
        assert what_is_said(spot_checked.overview()) == what_is_said(settled)

        for each in (history, spot_checked):
            each.edit(history.version + 1 if each is history else history.version)
            each.command("run", "-e", "b")
        crashing = history.fork(f"crashing-{number}")
        sound = history.gate()
        assert spot_checked.gate() == sound
        if passes := [place for place, tries in history.runs["a"][0].slots.items() if tries == "p"]:
            crashed = crashing.gate(CRASH="a {} {}".format(*chance.choice(passes)))
            assert crashed["headline"] < sound["headline"]
            assert [name for name in sound if crashed[name] > sound[name]] == []


def what_is_said(current):
    """Every headline, rank and verdict of an overview."""
    said = {"pairs": [pair["by_eval"] for pair in current["comparisons"]]}
    for experiment in current["experiments"]:
        figures = experiment["by_eval"]["qa"]
        since = figures["since_previous"]
        said[experiment["name"]] = [figures[name] for name in ("headline", "expected", "rank", "against_leader")]
        said[experiment["name"]].append(since and since | {"partial_runs": None})
    return said

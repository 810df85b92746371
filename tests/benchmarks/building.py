"""building.py INSPECT: a first build against `inspect view bundle`, and rebuilds and the browser at 100,000 cases."""

import json
import shutil
import sys
import time
from statistics import median

from measuring import COMMAND, RUN, clean_build, in_turn, measure, report, size_of, workload

BUILD = [COMMAND, "build", "--compact"]
OTHER = """
import workload
from evalstand import evaluate
from evalstand.scorers import exact
cases = [{"id": i, "input": q, "expected": e} for i, q, e in workload.cases()]
evaluate(name="other", cases=cases, task=workload.instant, scorers=[exact])
"""
TIMED = """async (action) => {
  const began = performance.now();
  const [kind, what] = action, box = document.querySelector("#cases input");
  if (kind === "type") (box.value = what), box.dispatchEvent(new Event("input"));
  else document.querySelector(what).click();
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return (performance.now() - began) / 1000;
}"""


def first_build(folder, inspect, cases):
    measure(RUN, folder, N=cases)
    evaluate = [inspect, "eval", "inspect_task.py", "--model", "none", "--max-samples", "64", "--display", "none"]
    measure(evaluate, folder, N=cases)
    bundle = [inspect, "view", "bundle", "--log-dir", "logs", "--output-dir", "bundle", "--overwrite"]
    plain, ours, theirs = in_turn(
        lambda: clean_build([COMMAND, "build"], folder),
        lambda: clean_build(BUILD, folder),
        lambda: measure(bundle, folder, codes=(0,)),
    )
    report(f"First build of {cases:,} cases, CPU, against inspect view bundle", ours.cpu, theirs.cpu, 0.3)
    size = size_of(folder / ".evalstand/site") / 1e6
    print(f"  {size:.3g} MB; peak memory {ours.megabytes:.0f} MiB, against {theirs.megabytes:.0f} MiB")
    print(f"  without --compact: {plain.cpu:.3g} s")


def rebuilds(folder):
    def after(*command, cases):
        measure(command, folder, N=cases)
        return measure(BUILD, folder, codes=(0,))

    measure(RUN, folder, N=100_000)
    (folder / "other_eval.py").write_text(OTHER)
    [clean] = in_turn(lambda: clean_build(BUILD, folder), rounds=1)
    report("100,000 cases: memory of a clean build", clean.megabytes * 1.048576, 300, 1, "MB")
    in_browser(folder)
    helping, same, other = in_turn(
        lambda: measure([COMMAND, "--help"], folder),
        lambda: measure(BUILD, folder),
        lambda: after(COMMAND, "run", "other_eval.py", "-q", cases=100),
    )
    print(f"  a clean build takes {clean.cpu:.3g} s, and --help {helping.cpu:.3g} s")
    for what, cost in (("nothing changed", same), ("100 of another Eval", other)):
        report(f"Rebuild with {what}, CPU, against a clean one", cost.cpu, clean.cpu, 1 / 20)


def in_browser(folder):
    from playwright.sync_api import sync_playwright

    site = folder / ".evalstand/site"
    [run] = json.loads((site / "api/runs.json").read_bytes())["runs"]
    actions = {
        "search": [("type", f"number {n}") for n in (99, 4242, 7)],
        "clear": [("type", "")],
        "filter": [("click", f"[data-filter='{name}']") for name in ("failures", "pass", "")],
        **{f"sort by {name}": [("click", f"th[data-field={name}]")] * 2 for name in ("latency", "case", "output")},
    }
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((site / "index.html").as_uri())  # a reader's browser has started already
        began = time.perf_counter()
        page.goto((site / "runs" / run["id"] / "index.html").as_uri(), wait_until="commit")
        page.wait_for_function("() => document.querySelector('#cases tr[data-row]')")  # drawn by the script, so usable
        report("In Chromium, first rows", time.perf_counter() - began, 0.5, 1)
        page.wait_for_selector(".pager :text-is('1–100 of 100,000')")
        print(f"  all rows are loaded after {time.perf_counter() - began:.2g} s")
        for what, steps in actions.items():
            report(f"In Chromium, {what}", median(page.evaluate(TIMED, each) for each in steps), 0.3, 1)


if __name__ == "__main__":
    with workload() as project:
        rebuilds(project)
    for count in (1_000, 10_000) if len(sys.argv) > 1 else ():
        with workload() as project:
            first_build(project, sys.argv[1], count)

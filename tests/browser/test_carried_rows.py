"""In a browser, a carried row shows its origin's texts, and a Run that `--keep` has emptied breaks no page."""

import pytest
from browsing import column, loaded, walk
from playwright.sync_api import expect

EVAL = """
def task(text, ctx):
    return text if ctx.repeat or text != "b" else "wrong"

evaluate(name="qa", cases=dataset("cases.csv"), task=task, scorers=[exact], repeat=2,
         columns={"size": lambda result: len(result.output)})
"""
LONG = "word " * 200 + "needle"


@pytest.mark.parametrize("flags", [["--compact"], []])
def test_a_carried_row_is_shown_searched_opened_and_saved_as_its_own(project, tab, flags):
    project.write_eval(EVAL)
    project.write("cases.csv", f"input,expected\nb,b\n{LONG},{LONG}\n")
    first = project.run()["id"]
    project.write("cases.csv", f"input,expected\nnew,new\nb,b\n{LONG},{LONG}\n")  # which shifts the generated ids
    run = project.run("--resume")["id"]
    project.cli("export", run, "--bom", "--out", "out.csv", code=0)
    project.cli("build", *flags, code=0)
    assert not [path for path in (project.site / "runs" / run).iterdir() if b"needle" in path.read_bytes()]

    tab.goto((project.site / "runs" / run / "index.html").as_uri())
    loaded(tab)
    assert column(tab, 1) == [f"{each['case_id']}#{each['repeat_index'] + 1}" for each in project.results(run)]
    expect(tab.locator("#cases tbody tr").nth(2)).to_contain_text("1 of 2 pass")
    expect(tab.locator("#cases tbody small:text-is('carried')")).to_have_count(4)
    with tab.expect_download() as download:
        tab.click("[data-csv]")
    assert download.value.path().read_bytes() == (project.root / "out.csv").read_bytes()
    tab.fill("#cases input", "needle")
    expect(tab.locator("#cases tr[data-row]")).to_have_count(2)
    tab.click("#cases tr[data-row] a")
    expect(tab.locator("#attempt")).to_contain_text(f"Carried from {first}")
    expect(tab.locator("#attempt")).to_contain_text("needle")


def test_every_page_works_when_old_runs_have_no_cases(project, tab):
    project.write("cases.csv", "id,input,expected\n1,b,b\n2,c,c\n")
    for wrong in "bcb":
        project.write_eval(EVAL.replace('!= "b"', f'!= "{wrong}"'))
        project.run()
    carrying = project.run("--resume")["id"]
    project.cli("build", "--compact", "--keep", "2", code=0)
    pages = walk(tab, (project.site / "index.html").as_uri())
    assert sum("/runs/" in page and page.endswith(".html") for page in pages) == 4
    assert sum("--" in page.rpartition("/")[2] for page in pages) == 3

    project.cli("build", "--compact", "--keep", "2", "--single-file", "one.html", code=0)
    tab.goto(f"{(project.root / 'one.html').as_uri()}#at=runs/{carrying}/index.html&case=0")
    expect(tab.locator("#attempt")).to_contain_text("wrong")

"""An Attempt that is too large for one file of a site."""

from forking import run_forked
from harness import COMMAND
from playwright.sync_api import expect

SMALL_LIMITS = "import evalstand.site.parts as parts; parts._MOST_BYTES, parts._PART_CHARACTERS = 20_000, 5001"


def test_it_is_stored_in_parts_and_read_whole(project, tab):
    project.write_eval(r"""
        def task(n, ctx):
            ctx.attach("scan.bin", os.urandom(40_000))
            print('é</script>"\\' * 3000, "the last line")
            return "長" * 200_000
        evaluate(name="qa", cases=numbered(1), task=task, scorers=[exact])
    """)
    run_id = project.run()["id"]
    for words in (["--out", "compact", "--compact"], ["--out", "plain", "--single-file", "one.html"]):
        assert run_forked([COMMAND, "build", *words], project.root, project.env, SMALL_LIMITS)[0] == 0
    sizes = [path.stat().st_size for path in (project.root / "compact/runs" / run_id).glob("*.js*")]
    assert len(sizes) > 10
    assert max(sizes) < 20_000
    assert project.cli("show", run_id, "--site", "compact", "--json", code=0).json["results"] == project.results()

    page = f"runs/{run_id}/index.html"
    for address in (f"compact/{page}#case=0", f"plain/{page}#case=0", f"one.html#at={page}&case=0"):
        tab.goto(f"{project.root.as_uri()}/{address}")
        tab.click("button:text('Show all 36,015 characters')")
        expect(tab.locator("#attempt")).to_contain_text("the last line")

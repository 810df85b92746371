"""An agent's evidence, and the files that a page can save."""

from browsing import loaded
from playwright.sync_api import expect

PIXEL = (
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c4890000000d494441"
    "5478da63f8cfc0f01f00050001ff56c72f0d0000000049454e44ae426082"
)


def saved(page, button):
    with page.expect_download() as download:
        page.click(button)
    return download.value.path().read_bytes()


def test_commands_the_diff_and_attached_files_show_in_the_page_and_the_terminal(project, tab):
    project.write_eval(f"""
        from evalstand.sandboxes import local
        async def task(n, ctx):
            await ctx.sandbox.run(["sh", "-c", "echo '<b>made</b>' > new.txt; echo oops >&2; exit 3"])
            ctx.attach("dot.png", bytes.fromhex("{PIXEL}"))
            ctx.attach("page.svg", b"<svg onload='alert(1)'/>")
            ctx.check(True, "got this far")
            raise RuntimeError("then broke")
        evaluate(name="qa", cases=numbered(1), task=task)
        experiment(name="boxed", sandbox=local())
    """)
    [result] = project.results(run := project.run())
    text = project.cli("show", result["locator"], code=0).out
    for each in (
        "exit 3",
        "stderr: oops",
        "added new.txt",
        "+<b>made</b>",
        "dot.png",
        'ctx.check(True, "got this far")',
    ):
        assert each in text
    project.cli("build", code=0)
    tab.goto(f"{(project.site / 'runs' / run['id'] / 'index.html').as_uri()}#case=0")
    expect(tab.locator(".patch ins")).to_have_text("+<b>made</b>")
    expect(tab.locator(".command.failed")).to_contain_text("exit 3")
    expect(tab.locator("#attempt .notice")).to_contain_text("count in no figure")
    expect(tab.locator("#attempt img")).to_have_js_property("naturalWidth", 1)
    assert saved(tab, ".file:has-text('page.svg') button") == b"<svg onload='alert(1)'/>"
    project.cli("build", "--scores-only", code=0)
    assert not any(b"oops" in path.read_bytes() for path in project.site.rglob("*.*"))


def test_a_run_page_saves_the_csv_that_export_writes(project, tab):
    project.write_eval("""
        texts = ["=1+1", "-3", 'a,"b"\\r\\nc', "\\x1b[2J", "", None, {"n": 10**20, "x": 1.0},
                 "長" * 700, "x" * 100_001, 1e-7]
        def task(text):
            assert text != "-3"
            return text
        evaluate(name="qa", cases=[Case(f"@{n}", text, text, {"k": n}) for n, text in enumerate(texts)], task=task,
                 scorers=[exact, lambda output: 1 / len(output)], columns={"=sum": lambda result: 0.1 + 0.2})
    """)
    run = project.run()["id"]
    project.cli("export", run, "--bom", "--out", "out.csv", code=0)
    project.cli("build", code=0)
    tab.goto((project.site / "runs" / run / "index.html").as_uri())
    loaded(tab)
    assert saved(tab, "[data-csv]") == (project.root / "out.csv").read_bytes()


def test_an_image_in_a_case_is_shown_and_a_sound_plays(project, tab):
    project.write_eval(f"""
        import base64, io, wave
        with wave.open(sound := io.BytesIO(), "wb") as writer:
            writer.setparams((1, 2, 8000, 0, "NONE", ""))
            writer.writeframes(bytes(16000))
        image = "data:image/png;base64," + base64.b64encode(bytes.fromhex("{PIXEL}")).decode()
        cases = [Case("c", {{"question": "What is it?", "image": image}}, bytes.fromhex("{PIXEL}"))]
        evaluate(name="qa", cases=cases, task=lambda _: base64.b64encode(sound.getvalue()).decode())
    """)
    run = project.run()
    project.cli("build", code=0)
    tab.goto(f"{(project.site / 'runs' / run['id'] / 'index.html').as_uri()}#case=0")
    for number in range(2):  # a `data:` URL, and bytes
        expect(tab.locator("#attempt img").nth(number)).to_have_js_property("naturalWidth", 1)
    expect(tab.locator("#attempt audio")).to_have_js_property("duration", 1)
    expect(tab.locator("#attempt")).to_contain_text('"image": "[image 1]"')
    expect(tab.locator("body")).not_to_contain_text("UklGR")

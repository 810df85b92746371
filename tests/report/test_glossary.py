"""The glossary: on the About page, linked from where its terms appear, and the same in the manual."""

import re
from html import unescape

from harness import REPOSITORY


def test_a_reports_terms_lead_to_the_same_glossary_as_the_manuals(project):
    project.write_eval("evaluate(name='qa', cases=numbered(2), task=lambda n: n, scorers=[exact])")
    run = project.run()
    project.cli("build", code=0)
    about = (project.site / "about.html").read_text("utf-8")
    listed = re.findall(r'<td id="(h-term[^"]+)".*?<span>(.*?)</span>.*?<span>(.*?)</span>', about, re.DOTALL)
    manual = re.findall(
        r"^\| \*\*(.*)\*\* \| (.*) \|$", (REPOSITORY / "docs/glossary.md").read_text("utf-8"), re.MULTILINE
    )
    assert [(name, unescape(meaning)) for _, name, meaning in listed] == manual

    names = {anchor: name for anchor, name, _ in listed}
    for path, root in {"index.html": "", f"runs/{run['id']}/index.html": "../../"}.items():
        page = (project.site / path).read_text("utf-8")
        linked = {names[anchor] for anchor in re.findall(f'class="term" href="{root}about.html#([^"]+)"', page)}
        assert "Pass rate" in linked

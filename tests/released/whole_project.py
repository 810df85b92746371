"""A whole project as the first release left it: eval files, Record, cache, cassette, custom report and built site.

`python tests/released/whole_project.py COMMAND` writes project.tar.xz, where COMMAND is that release's `evalstand`.
It was run once. The archive is never replaced, since it stands for what users have.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

ARCHIVE = Path(__file__).with_name("project.tar.xz")

FILES = {
    "pyproject.toml": """
        [tool.evalstand]
        report = "by_kind.py"
        notes = "METHOD.md"
        templates = "look"
    """,
    "sums_eval.py": """
        from pathlib import Path

        from evalstand import dataset, evaluate, experiment, llm
        from evalstand.scorers import judge, last_number

        def look_up(question):
            answer = {"2 + 2": "4", "3 + 4": "8", "1/2 + 1/8": "1/8"}[question]
            return f"{Path('opening.txt').read_text()} {answer}."

        def ask(question, ctx):
            return llm.call(ctx.model, [{"role": "user", "content": question}]).text

        def short(output):
            return len(output) < 40

        polite = judge(name="polite", rubric="Is it polite?", choices={"yes": 1, "no": 0}, threshold=1)

        evaluate(name="sums", cases=dataset("sums.csv"), task=look_up, scorers=[last_number, short])
        evaluate(name="manners", cases=dataset("sums.csv", limit=1), task=ask, scorers=[polite])
        experiment(name="table", evals="sums")
        experiment(name="mini", evals="manners", model="gpt-4o-mini")
    """,
    "sums.csv": """
        id,input,expected,kind
        right,2 + 2,4,whole
        wrong,3 + 4,7,whole
        eighths,1/2 + 1/8,5/8,fraction
        crash,1 / 0,0,fraction
    """,
    "by_kind.py": """
        from evalstand.report import PASS_RATE, Calculation, Chart, Figures, Page, PageFamily, Series, Table

        LENGTH = Calculation("Length", lambda attempt: len(attempt.output) if attempt.output else None)

        def pages(sample):
            kinds = sample.where(eval="sums").by("kind")
            rows = [[kind, PASS_RATE(part), LENGTH(part)] for kind, part in kinds.items()]
            points = [PASS_RATE(part).point(kind) for kind, part in kinds.items()]
            chart = Chart("Passes", [Series("table", points)])
            yield Page("Kinds", [Table(["Kind", "Pass rate", "Length"], rows), chart])
            yield PageFamily("Each kind", kinds, lambda kind, part: [Figures([PASS_RATE(part).figure()])])
    """,
    "METHOD.md": "# Method\n\nFour invented sums.\n",
    "look/custom.css": "footer { font-style: italic }\n",
    "look/page.html": """
        {% extends "evalstand/page.html" %}
        {% block footer %}<footer>{{ page.title }}, for the sums team</footer>{% endblock %}
    """,
}


def _fill(project, command):
    from provider import KEY, Provider

    provider = Provider()
    provider.answer = lambda seen: "Verdict: yes" if "polite" in json.dumps(seen.body) else "It is 4, thank you."
    for name, text in FILES.items():
        project.write(name, text)
    project.write(".env", f"OPENAI_BASE_URL={provider.url}\n")  # the cache's keys hold the address
    project.env |= {"OPENAI_API_KEY": KEY, "PYTHONDONTWRITEBYTECODE": "1"}
    # A Run that sends requests would note where Python is installed, so the stored one is replayed.
    project.cli("run", "-e", "mini", "--cassette", "replies.jsonl", "--no-store", program=[command], code=0)
    provider.stop()
    project.cli("run", "-e", "mini", "--offline", program=[command], code=0)
    # These import no other package, so their results can be carried whatever versions are installed.
    for opening in ("It is", "That makes"):
        project.write("opening.txt", opening)
        project.cli("run", "-e", "table", program=[command], code=1)
    project.cli("build", program=[command], code=0)


if __name__ == "__main__":
    sys.path.insert(0, str(ARCHIVE.parents[1]))
    from harness import Project

    with tempfile.TemporaryDirectory() as folder, tarfile.open(ARCHIVE, "x:xz") as archive:
        _fill(Project(Path(folder)), sys.argv[1])
        archive.add(folder, ".")

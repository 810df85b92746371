"""What programs may rely on. `public.txt` lists it: a line may be added there, but none that was released may go."""

import csv
import inspect
import json
import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import click
from harness import REPOSITORY

from evalstand.base.project import _SETTINGS
from evalstand.cli import _evalstand
from evalstand.server.api import ROUTES

MODULES = ("", ".llm", ".scorers", ".agents", ".sandboxes", ".report", ".tracing", ".models")
MODULES += tuple(f".scorers.{family}" for family in ("text", "fuzzy", "numeric", "json_field", "llm"))
# Arguments that only the built-in pages use.
OURS = [
    "Cell.interval",
    "Cell.estimate",
    "Cell.counts",
    "Cell.verdict",
    "Chart.last_edge",
    "Markdown.links",
    "Page.path",
    "Page.section",
    "Page.aside",
    "Point.is_hollow",
    "Point.apart",
    "Text.style",
]
MADE_BY_US = ("Context", "Conversation", "Sandbox", "Scorer", "LLMError", "Sample", "Attempt", "Measure")
WITH_MEMBERS = (*MADE_BY_US, "Turn", "CommandResult", "LLMResponse", "Score", "Result")
MANUAL = "".join(each.read_text("utf-8") for each in REPOSITORY.glob("docs/*.md"))
NAMED = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`\n]+`", MANUAL, re.DOTALL))))
# Objects whose keys are the user's own names, and values that are the user's own data.
KEYED_BY_THE_USER = {"by_eval", "by_scorer", "metrics", "by_class", "distributions", "failures"}
KEYED_BY_THE_USER |= {"measures", "own_metrics", "tags"}
OPAQUE = {"params", "metadata", "input", "expected", "output", "columns", "slices", "mean_scores_by_scorer"}
# The fields that only some projects have.
OPTIONAL = {"human", "agreement", "labels", "agreement_changes", "decision", "not_needed", "measures", "own_metrics"}
OPTIONAL |= {"against", "verdict", "position_consistency", "first_won", "longer_won"}  # of `scorers.preference`
WITH_EVERY_OPTION = """
def judged(output):
    return output < int(os.environ.get("LENIENT", 30))

def largest(results):
    return max(each.output for each in results)

evaluate(name="qa", cases=numbered(40), task=lambda n, ctx: n + ctx.params["more"], scorers=[judged],
         measures={"size": lambda result: result.output}, metrics=[largest])
evaluate(name="pairs", cases=numbered(2), task=lambda n, ctx: ctx.params["more"],
         scorers=[preference(against="base", rubric="Smaller.", model="gpt-4o-mini")])
experiment(name="base", params={"more": 99})
experiment(name="new", params={"more": 0})
"""


def exported():
    for module in (import_module(f"evalstand{each}") for each in MODULES):
        yield from ((module.__name__, name, getattr(module, name)) for name in module.__all__)


def python_names():
    for module, name, thing in exported():
        yield f"python {module}.{name}"
        is_ours = callable(thing) and getattr(thing, "__module__", "").startswith("evalstand")
        if not is_ours or name in MADE_BY_US or module == "evalstand.models":
            continue
        for at, each in enumerate(inspect.signature(thing).parameters.values()):
            if f"{name}.{each.name}" in OURS:
                continue
            place = f" at {at}" * (each.kind <= each.POSITIONAL_OR_KEYWORD)
            is_needed = each.default is each.empty and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
            yield f"python {module}.{name}: {each.name}{place}{', required' * is_needed}"


def documented_members():
    """The methods and attributes of our classes that the manual names."""
    for module, name, thing in exported():
        if inspect.isclass(thing) and thing.__module__.startswith("evalstand") and name in WITH_MEMBERS:
            members = {*dir(thing), *getattr(thing, "__annotations__", ())} - {*dir(Exception), *dir(Sequence)}
            yield from (f"python {module}.{name}.{member}" for member in members & NAMED if member[0] != "_")


def flags():
    context = click.Context(_evalstand)
    for name in _evalstand.list_commands(context):
        for parameter in _evalstand.get_command(context, name).params:
            words = [*parameter.opts, *parameter.secondary_opts]
            yield from (f"command {name} {word if word.startswith('-') else 'ARGUMENT'}" for word in words)


def fields(value, path):
    if isinstance(value, list):
        yield from (field for each in value for field in fields(each, path))
    elif isinstance(value, dict):
        is_keyed = path.rpartition(".")[2] in KEYED_BY_THE_USER
        for key, each in value.items():
            inner = f"{path}.{'*' if is_keyed else key}"
            yield from [inner] * (not is_keyed)
            yield from () if key in OPAQUE and not is_keyed else fields(each, inner)


def json_fields(varied):
    def built(pattern):
        return [json.loads(each.read_bytes()) for each in varied.site.glob(f"api/{pattern}.json")]

    documents = {name: built(name) for name in ("health", "evals", "current", "pages")}
    documents["run"] = varied.cli("show", "latest", "-e", "big", "--json").json
    documents["batch"] = [each | {"runs": []} for each in built("batches/*")]
    documents["history"] = varied.cli("history", "--json").json | {"runs": []}
    documents["compare"] = varied.cli("compare", "big", "small", "--json").json
    return (f"json {field}" for name, document in documents.items() for field in fields(document, name))


def optional_json_fields(project):
    """The documented fields of labels, preferences, decisions, measures and the user's own metrics."""
    project.write_eval(WITH_EVERY_OPTION)
    project.cli("run", code=1)
    project.cli("review", "-e", "new", "--eval", "qa", "--out", "sheet.csv", code=0)
    with (project.root / "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [f"{row['key']},{int(row['input']) < 6},a note,a tag" for row in csv.DictReader(file)]
    project.write("sheet.csv", "\n".join(["key,label,note,tags", *rows]))
    for labeller in ("one", "two"):
        project.cli("review", "-e", "new", "--from", "sheet.csv", "--by", labeller, code=0)
    documents = [
        ("run", project.cli("show", "latest", "-e", "new", "--json", code=0).json),
        ("current", project.cli("show", "--json", code=0).json),
        ("compare", project.cli("compare", "base", "new", "--json", code=0).json),
    ]
    for words in (["rescore", "latest", "-e", "new"], ["run", "--eval", "qa", "--until-decided"]):
        documents += [("run", run) for run in project.cli(*words, "--json", env={"LENIENT": "60"}).json["runs"]]
    paths = [field.split(".") for name, document in documents for field in fields(document, name)]
    paths = [path for path in paths if OPTIONAL & {*path} and path[-1].removesuffix("_interval") in NAMED]
    paths = [path for path in paths if path[:2] != ["run", "labels"]]  # the manual gives only a result's own
    assert {step for path in paths for step in path} >= OPTIONAL
    return (f"json {'.'.join(path)}" for path in paths)


def test_names_flags_settings_routes_and_fields_are_those_that_were_promised(varied, project, provider):
    provider.answer = lambda seen: "Verdict: A"
    today = {*python_names(), *documented_members(), *flags(), *json_fields(varied), *optional_json_fields(project)}
    today |= {f"setting {name}" for name in _SETTINGS} | {f"route {pattern}" for pattern, _ in ROUTES}
    promised = set(Path(__file__).with_name("public.txt").read_text("utf-8").splitlines())
    assert not sorted(promised - today), "programs rely on these"
    assert not (new := sorted(today - promised)), "if they are here to stay, add to public.txt:\n" + "\n".join(new)


def test_the_manual_describes_every_public_name():
    assert not [name for _, name, _ in exported() if not re.search(rf"`[^`\n]*\b{name}\b", MANUAL)]

"""Random projects that load their files in every way that people do. No edit may leave a result wrongly current.

Each file holds one word of its own, and each output and score repeats the words that went into it. So the results
themselves say what they depend on, and nothing here has a rule about who reads what.
"""

import re

from durability.rounds import rounds
from harness import Project

FILES = [f"f{number}" for number in range(7)]

# Each defines `NAME(name, n)`, which gives the text of a file for the case `n`.
LOADERS = {
    "plain": "def NAME(name, n):\n    return (TEXTS / name).read_text()",
    "opened": "def NAME(name, n):\n    with open(TEXTS / name, 'r+') as file:\n        return file.read()",
    "guarded": "def NAME(name, n):\n    if not name:\n        return ''\n    return (TEXTS / name).read_text()",
    "racing": """
@cache
def _NAME(name):
    time.sleep(0.005)
    return (TEXTS / name).read_text()
def NAME(name, n):
    return _NAME(name)""",
    "by_case": "@cache\ndef NAME(name, n):\n    return (TEXTS / name).read_text()",
    "renamed": "def _NAME(name, n):\n    return (TEXTS / name).read_text()\nNAME = lru_cache(_NAME)",
    "bare": "_NAME = cache(Path.read_text)\ndef NAME(name, n):\n    return _NAME(TEXTS / name)",
    "table": """
def NAME(name, n):
    if name not in store.TABLE:
        time.sleep(0.005)
        store.TABLE[name] = (TEXTS / name).read_text()
    return store.TABLE[name]""",
    "table_by_case": """
def NAME(name, n):
    try:
        return store.TABLE[name, n]
    except KeyError:
        return store.TABLE.setdefault((name, n), (TEXTS / name).read_text())""",
    "by_calls": """
def NAME(name, n):
    if not store.has(name):
        store.put(name, (TEXTS / name).read_text())
    return store.TABLE[name]""",
    "default": """
def NAME(name, n, known={}):
    if name not in known:
        known.update({name: (TEXTS / name).read_text()})
    return known[name]""",
    "method": """
class _NAME:
    def __init__(self):
        self.get = cache(self.get)
    def get(self, name):
        return (TEXTS / name).read_text()
_one_NAME = _NAME()
def NAME(name, n):
    return _one_NAME.get(name)""",
    "per_thread": """
def NAME(name, n):
    known = vars(store.LOCAL)
    if name not in known:
        known.update({name: (TEXTS / name).read_text()})
    return known[name]""",
    "library": "def NAME(name, n):\n    return store.TEMPLATES.get_template(name).render()",
    "pool": "def NAME(name, n):\n    return store.POOL.submit((TEXTS / name).read_text).result()",
    "lazy": "def NAME(name, n):\n    return import_module('lazy.' + name).TEXT",
    "on_disk": """
def NAME(name, n):
    with store.LOCK:
        copy = Path(f"copies/{os.getpid()}{name}")
        if not copy.exists():
            copy.write_text((TEXTS / name).read_text())
        return copy.read_text()""",
}
HEAD = """
import asyncio, os, time
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from pathlib import Path
from evalstand import Case, Score, evaluate, experiment
TEXTS = Path("texts")
"""
STORE = """
import threading, jinja2
from concurrent.futures import ThreadPoolExecutor
TABLE, LOCAL, LOCK, POOL, SET_UP = {}, threading.local(), threading.Lock(), ThreadPoolExecutor(1), [""]
TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader("texts"))
has, put = TABLE.__contains__, TABLE.__setitem__
"""


class Module:
    """The text of a module, which defines or imports each loader that it is asked to call."""

    def __init__(self, random, kinds):
        self.random, self.kinds, self.lines = random, kinds, [HEAD]

    def load(self, name, case="0"):
        kind = self.random.choice(self.kinds)
        if self.random.random() < 0.6:
            self.lines.append(f"import with_{kind}")
            return f"with_{kind}.load({name}, {case})"
        own = f"load{len(self.lines)}"
        self.lines.append(loader(kind, own))
        return f"{own}({name}, {case})"

    def any_file(self):
        return repr(self.random.choice(FILES))


def loader(kind, name):
    code = LOADERS[kind].replace("NAME", name)
    imports = {"store.": "import store\n", "import_module": "from importlib import import_module\n"}
    return "".join(line for word, line in imports.items() if word in code) + code


def eval_file(name, module):
    """An Eval whose task, fixture, cases, scorer and top level may each use files."""
    random = module.random
    pieces = {
        "params": lambda: "ctx.params['text']",
        "named": lambda: module.load("ctx.params['file']", "n"),
        "fixed": lambda: module.load(module.any_file(), "n"),
        "sometimes": lambda: f"({module.load(module.any_file(), 'n')} if n % 3 == ctx.params['k'] else '')",
        "top": lambda: module.lines.append(f"TOP = {module.load(module.any_file())}.upper()") or "TOP",
        "fixture": lambda: "ctx.fixtures['given']",
        "setup": lambda: module.lines.append("import store") or "store.SET_UP[0]",
        "case": lambda: "question[1]",
    }
    chosen = random.sample(sorted(pieces), random.randint(1, 3))
    output = ", ".join(pieces[piece]() for piece in chosen)
    given = module.load(module.any_file()) if "fixture" in chosen else "''"
    in_case = module.load(module.any_file()) if "case" in chosen else "''"
    rubric = random.choice(["''", "RUBRIC", "called"])
    if rubric == "RUBRIC":
        module.lines.append(f"RUBRIC = {module.load(module.any_file())}")
    elif rubric == "called":
        rubric = module.load(module.any_file())
    module.lines.append(f"""
{random.choice(["", "async "])}def task(question, ctx):
    n = question[0]
    return " ".join([{output}])

@contextmanager
def given():
    yield {given}

def judge(output):
    return Score("judge", value=1, passed=True, metadata={{"rubric": {rubric}}})

def cases():
    return [Case(id=n, input=[n, {in_case}]) for n in range({random.choice([1, 2, 5])})]

fixtures = {{"given": given}} if {"fixture" in chosen} else ()
evaluate(name="{name}", cases=cases, task=task, scorers=[judge], fixtures=fixtures)""")
    return "\n".join(module.lines)


def experiments_file(module):
    random, declarations = module.random, []
    module.lines.append(f"BASE = {module.load(module.any_file())}")
    has_setups = random.random() < 0.3
    if has_setups:
        loading = module.load("name")
        module.lines.append(
            f"import store\n@contextmanager\ndef use(name):\n    store.SET_UP[0] = {loading}\n    yield"
        )
    for number in range(3):
        text = random.choice(["''", "OWN", "OWN.strip()", "BASE + OWN", "OWN.upper()", "BASE", "BASE.upper() + OWN"])
        if "OWN" in text:
            text = text.replace("OWN", module.load(module.any_file()))
        params = f"{{'file': {module.any_file()}, 'text': {text}, 'k': {number}}}"
        setup = f"partial(use, {module.any_file()})" if has_setups and random.random() < 0.7 else None
        declarations.append(f"experiment(name='x{number}', params={params}, setup={setup})")
    return "\n".join(module.lines + declarations)


def write_project(project, random):
    kinds = random.sample(sorted(LOADERS), random.randint(1, 3))
    project.write("store.py", STORE)
    project.write("copies/.keep", "")
    for kind in kinds:
        project.write(f"with_{kind}.py", HEAD + loader(kind, "load"))
    for name in FILES:
        project.write(f"lazy/{name}.py", f"TEXT = open('texts/{name}').read()")
        write_text(project, name, "old")
    for name in ("a", "b", "c"):
        project.write(f"{name}_eval.py", eval_file(name, Module(random, kinds)))
    project.write("experiments.py", experiments_file(Module(random, kinds)))


def write_text(project, name, version):
    project.write(f"texts/{name}", f"{version}_{name}\n")


def words_used(project, runs):
    """The words of files in the results of each Eval under each Experiment: those of outputs, and those of scores."""
    used = {}
    for run in runs:
        for result in project.results(run):
            assert result["status"] == "pass", result
            in_output, in_score = used.setdefault((run["name"], result["eval"]), (set(), set()))
            in_output.update(re.findall(r"(?:old|new)_f\d", result["output"].lower()))
            in_score.update(re.findall(r"(?:old|new)_f\d", result["scores"][0]["metadata"]["rubric"]))
    return used


def stale_because(project):
    experiments = project.cli("show", "--json", code=0).json["experiments"]
    return {
        (experiment["name"], name): set(figures["stale_because"])
        for experiment in experiments
        for name, figures in experiment["by_eval"].items()
    }


def test_no_edit_leaves_a_result_current_carried_or_rescored_that_it_would_change(tmp_path):
    spared = 0
    for number, random in enumerate(rounds(4, "edits")):
        project = Project(tmp_path / str(number))
        write_project(project, random)
        words = ["run", "--json", "--concurrency", random.choice([1, 2, 8]), *random.choice([[], ["--parallel"]])]
        used = words_used(project, project.cli(*words, code=0).json["runs"])
        assert not any(stale_because(project).values())

        # With every file edited, the report names all that each result is taken to depend on.
        for name in FILES:
            write_text(project, name, "new")
        for pair, named in stale_because(project).items():
            needed = {f"texts/{word[4:]}" for word in set.union(*used[pair])}
            assert needed <= named, pair
            spared += len(FILES) - len(named)

        edited = random.choice(FILES)
        for name in set(FILES) - {edited}:
            write_text(project, name, "old")
        project.cli("rescore", "latest", "-e", "x2", code=0)
        for pair, named in stale_because(project).items():
            assert named or f"old_{edited}" not in used[pair][0], pair

        resumed = words_used(project, project.cli(*words, "--resume", code=0).json["runs"])
        assert not [pair for pair, found in resumed.items() if f"old_{edited}" in set.union(*found)]
    assert spared, "every file counts for every result"

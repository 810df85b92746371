"""Any Python value can be recorded and shown. Values are drawn as source text, so that an eval file can hold them."""

import json

from durability.rounds import examples
from durability.wholeness import assert_site_is_whole, built, problems
from harness import Project, strict_json
from hypothesis import example, given
from hypothesis import strategies as st

from evalstand.record.values import Packer, is_exact, unpack
from evalstand.report.formatting import value_text, visible
from evalstand.results.json_data import json_bytes, jsonable

NAMES = """
import array, collections, dataclasses, datetime, decimal, enum, fractions, io, pathlib, threading, types, uuid

@dataclasses.dataclass(eq=False)
class Box:
    held: object

class Unruly:
    def __repr__(self): raise RuntimeError
    def __eq__(self, other): raise RuntimeError
    def __bool__(self): raise RuntimeError
    def __getattr__(self, name): raise RuntimeError
    __hash__ = object.__hash__

def looped(value):
    loop = [value]
    loop.append({"back": loop})
    return loop

def nested(value, depth):
    for _ in range(depth):
        value = [value]
    return value
"""
_ODD_KEYS = """float("nan"); -1e999; 1e308; 10**5000; 2**64; 1j; ...; len; int; object(); Unruly(); range(10**20)
b"\\xff"; decimal.Decimal("NaN"); decimal.Decimal("1e999999"); fractions.Fraction(1, 3); uuid.UUID(int=1)
pathlib.PurePath("a")
datetime.datetime.min; datetime.datetime.max.replace(tzinfo=datetime.UTC); datetime.timedelta.max; threading.Lock()
enum.StrEnum("Word", "a").a; enum.IntFlag("Bits", "a b")(3); KeyError("k"); (n for n in ()); io.StringIO(); os
"9" * 5000; "role"; "content"; "reason"; "frames"; type("Text", (str,), {})("\\ud83d"); type("Raw", (bytes,), {})(2)"""
_OTHERS = """bytearray(b"a"); memoryview(b"a"); array.array("d", [1]); {}.keys(); slice(1); decimal.Decimal("sNaN")"""
_WRAPPERS = """[#]; (#,); Box(#); looped(#); nested(#, 99); nested(#, 1100); collections.deque([#]); ValueError(#)
types.SimpleNamespace(a=#); collections.OrderedDict(a=#); types.MappingProxyType({1: #})
[{"role": "user", "content": #}]; [{"role": #, "tool_calls": #}]"""


def _one_of(text):
    return st.sampled_from(text.replace("\n", "; ").split("; "))


_PLAIN = st.none() | st.booleans() | st.integers() | st.text(st.characters(exclude_categories=()), max_size=6)
_KEYS = _PLAIN.map(ascii) | _one_of(_ODD_KEYS)
SOURCES = st.recursive(
    _KEYS | _one_of(_OTHERS),
    lambda inner: st.one_of(
        st.builds(lambda wrapper, value: wrapper.replace("#", value), _one_of(_WRAPPERS), inner),
        st.builds("{{{}: {}, {}: {}}}".format, _KEYS, inner, _KEYS, inner),
        st.builds("{{{}, frozenset([({},)])}}".format, _KEYS, _KEYS),
    ),
    max_leaves=4,
)
_SCOPE = {}
exec(f"import os{NAMES}", _SCOPE)

# The value goes wherever a user can put one.
EVAL = """
from evalstand.agents import ToolCall, Turn

def agent(message, conversation):
    return Turn("", data=message, tool_calls=[ToolCall("tool", {"given": message}, message, message)])

async def task(value, ctx):
    await ctx.send(value)
    with trace("step", input=value, output=value, model=value) as node:
        node.name = node.input_tokens = node.cost_usd = node.error = node.duration_ms = value
    if ctx.repeat:
        raise ValueError(value)
    return value

def scorer(output):
    return Score("saw", 0, False, metadata={"value": output, "reason": output})

cases = [Case(n, value, value, {"value": value, key: 1}) for n, (key, value) in enumerate(PAIRS)]
evaluate(name="qa", cases=cases, task=task, scorers=[scorer], repeat=2, columns={"again": lambda r: r.output})
experiment(name="any", agent=agent)
"""


@examples(100, shrinks=True)
@given(SOURCES)
def test_any_value_is_stored_and_becomes_strict_json_and_harmless_text(source):
    value, packer = eval(source, _SCOPE), Packer()
    stored = unpack(packer.pack(value))
    if is_exact(digest := packer.hash(value)):
        assert packer.hash(stored) == digest
    document = strict_json(json_bytes(jsonable(stored, set())))
    assert "\x1b" not in visible(value_text(document))


@examples(1)
@example(pairs=[(key, key) for key in _ODD_KEYS.replace("\n", "; ").split("; ")])
@given(pairs=st.lists(st.tuples(_KEYS, SOURCES), min_size=8, max_size=8))
def test_any_value_in_any_place_is_recorded_and_shown(tmp_path_factory, pairs):
    project = Project(tmp_path_factory.mktemp("value") / "project")
    project.write_eval(f"{NAMES}\nPAIRS = [{', '.join(f'({key}, {value})' for key, value in pairs)}]\n{EVAL}")
    counts = project.run("--junit", "junit.xml", code=1)["counts"]
    assert (counts["fail"], counts["error"], problems(project)) == (len(pairs), len(pairs), [])
    built(project)
    assert_site_is_whole(project.site)
    assert project.cli("show", "latest", "--full", code=0).out.count("! error") >= len(pairs)
    project.cli("export", "--out", "rows.jsonl", code=0)
    rows = map(json.loads, (project.root / "rows.jsonl").read_bytes().splitlines())
    for row in (row for row in rows if row["status"] == "fail"):
        assert row["output"] == row["expected"] or "(nested too deeply)" in json.dumps(row)

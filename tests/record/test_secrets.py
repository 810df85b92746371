"""Values of environment variables that look like secrets are in no file that evalstand writes."""

import json
from typing import Literal, get_args, get_origin, is_typeddict
from urllib.parse import quote, quote_plus

import pytest
from harness import files_of

from evalstand.record import payloads, schema
from evalstand.record.masking import Masker, keep_secret
from evalstand.record.segments import scan
from evalstand.record.values import Packer, unpack

SECRET = "made-up-0123456789"


def recorded(value):
    return unpack(Packer().pack(value))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, SECRET) for name in ("OPENAI_API_KEY", "HF_TOKEN", "PGPASSWORD", "api_key_2", "GH_PAT", "MYSQL_PWD")),
        ("API_KEY", f" {SECRET}\n"),
        ("API_KEYS", f"first-made-up-key, {SECRET}"),
        ("AUTH", f"Bearer {SECRET}"),
        ("AUTH_HEADER", f"Bearer {SECRET}"),
        ("EXTRA_HEADERS", f'{{"Authorization": "Bearer {SECRET}"}}'),
        ("DATABASE_URL", f"postgres://me:{SECRET}@db.invalid/x"),
        ("DATABASE_URL", f"postgres://me:{SECRET.replace('-', '%2D')}@db.invalid/x"),
    ],
)
def test_a_secret_is_replaced_by_the_name_of_its_variable(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    mask = f"[masked {name}]"
    assert recorded({SECRET: [f"a {SECRET} b", SECRET.encode()]}) == {mask: [f"a {mask} b", mask.encode()]}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("API_KEY", "short"),
        ("API_KEY_FILE", "keys/openai.txt"),
        ("AUTH_HEADER", "X-Api-Token"),
        ("TOKENIZER", "cl100k_base"),
        ("OLDPWD", "some/folder"),
        ("PROMPT", "Bearer instruments pay whoever holds them"),
    ],
)
def test_a_setting_is_left_alone(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert recorded(value) == value


@pytest.mark.parametrize("spell", [quote, quote_plus, json.dumps, repr, lambda text: repr(text.encode()), ValueError])
def test_a_secret_is_found_when_it_is_escaped(monkeypatch, spell):
    monkeypatch.setenv("DB_PASSWORD", secret := 'p/a+s "w\\\u00f6rd')
    assert b"[masked DB_PASSWORD]" in Packer().pack(spell(secret))


def test_a_secret_that_holds_another_is_masked_whole(monkeypatch):
    monkeypatch.setenv("A_KEY", SECRET)
    monkeypatch.setenv("B_KEY", f"{SECRET}-and-more")
    assert recorded(f"{SECRET}-and-more") == "[masked B_KEY]"


def test_a_secret_given_in_code_is_masked_from_then_on():
    packer = Packer()
    for secret in (None, "short", "made-up-and-given-in-code"):
        keep_secret("api_key", secret)
    packer.masker.refresh()
    assert unpack(packer.pack(["short", "made-up-and-given-in-code"])) == ["short", "[masked api_key]"]


def test_an_echoed_key_is_in_no_file_and_on_no_screen(project):
    project.write(".env", f"DOTENV_TOKEN={SECRET}-dotenv")
    project.write_eval("""
        KEY = os.environ["OPENAI_API_KEY"]

        def task(n):
            if n == 0:
                raise RuntimeError(f"401 for https://api.invalid/v1?key={KEY}")
            os.environ["LATE_SECRET"] = KEY[::-1]
            print("using", KEY)
            with trace("request", input={"Authorization": f"Bearer {KEY}"}):
                return [KEY, os.environ["DOTENV_TOKEN"], os.environ["LATE_SECRET"]]

        def saw_the_key(output):
            return Score("saw", 1, passed=output[0] == KEY, metadata={KEY: KEY})

        cases = [Case(id=f"{n} {KEY}", input=n, expected=KEY, metadata={"key": KEY}) for n in range(2)]
        evaluate(name="qa", cases=cases, task=task, scorers=[saw_the_key], description=KEY, env=["OPENAI_API_KEY"])
    """)
    project.write(
        "experiments.py",
        """
        import os
        from evalstand import experiment
        experiment(name="x", params={"key": os.environ["DOTENV_TOKEN"]})
        """,
    )
    done = project.cli("run", "--junit", "junit.xml", env={"OPENAI_API_KEY": SECRET}, code=1)
    failed, passed = sorted(project.results(), key=lambda each: each["case_id"])
    assert failed["error"] == "RuntimeError: 401 for https://api.invalid/v1?key=[masked OPENAI_API_KEY]"
    assert passed["output"] == ["[masked OPENAI_API_KEY]", "[masked DOTENV_TOKEN]", "[masked LATE_SECRET]"]
    assert (passed["status"], passed["log"]) == ("pass", "using [masked OPENAI_API_KEY]\n")
    project.cli("build", code=0)
    written = files_of(project.root) | {"the screen": done.text.encode()}
    leaks = [name for name, data in written.items() if SECRET.encode() in data or SECRET[::-1].encode() in data]
    assert leaks == [".env"]


def words_in(value):
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return {word for item in value for word in words_in(item)} if isinstance(value, list) else {value}


def test_a_variable_that_holds_one_of_the_formats_own_words_does_no_harm(project):
    """Such as SORT_KEY=started_at or DB_PASSWORD=database."""
    project.write_eval("""
        def task(n):
            with trace("step", model="m", input_tokens=1, output_tokens=2, cost_usd=0.5):
                return n

        evaluate(name="qa", cases=numbered(2), task=task, scorers=[lambda output: Score("s", 1 / output)])
    """)
    first = project.run()
    frames = [unpack(body) for data in files_of(project.record / "runs").values() for _, body in scan(data)]
    frames = [each[:2] if isinstance(each, list) and each[0] == "source" else each for each in frames]
    words = {word for word in words_in(frames) if isinstance(word, str) and word.replace("_", "").isalpha()}
    assert {"expected", "completed", "unmeasured", "input_tokens"} <= words
    words |= {"reference", "cancelled"}
    env = {f"W{number}_KEY": word for number, word in enumerate(words) if word.islower()}
    assert project.run("--resume", env=env)["counts"] == first["counts"]
    assert not [name for name, data in files_of(project.record).items() if b"[masked" in data]


def test_no_key_or_fixed_word_of_the_format_is_ever_masked(monkeypatch):
    """GROUP_KEY=conversation would damage an agent's evidence, and CACHE_KEY=baseline the seal of a decided Run."""
    types = [*vars(schema).values(), *vars(payloads).values()]
    words = {key for each in types if is_typeddict(each) for key in each.__annotations__}
    words |= {word for each in types if get_origin(each) is Literal for word in get_args(each)}
    words |= {*schema.ATTACHMENT_VERSIONS, "overflow-000001.seg"}
    assert {"conversation", "baseline", "evidence"} <= words
    for number, word in enumerate(words):
        monkeypatch.setenv(f"W{number}_KEY", word)
    masker = Masker()
    assert [word for word in words if masker.text(word) != word] == []

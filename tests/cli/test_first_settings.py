"""`init` turns settings on in a project with no eval file, and changes nothing else of its pyproject.toml."""

import tomllib

import pytest


@pytest.mark.parametrize(
    "before",
    [
        b"",
        b'[project]\nname = "mine"  # no newline follows',
        b"\xef\xbb\xbf[tool.evalstand]  # ours\r\ntimeout = 5\r\n[tool.ruff]\r\nline-length = 99\r\n",
        b'[tool.evalstand.prices]\n"m" = { input = 1, output = 2 }\n',
    ],
)
def test_the_setting_is_added_to_what_is_there(project, before):
    path = project.write("pyproject.toml", before)
    assert "Turned on parallel" in project.cli("init", code=0).out
    after = path.read_bytes()
    assert tomllib.loads(after.decode("utf-8-sig"))["tool"]["evalstand"]["parallel"] is True
    assert b"capture = true" in after
    assert set(before.splitlines()) <= set(after.splitlines())
    assert b"\r" not in before or after.count(b"\r\n") == after.count(b"\n")


def test_a_choice_and_a_project_with_evals_and_an_inline_table_are_left_alone(project):
    def init_with(text):
        (project.root / "qa_eval.py").unlink(missing_ok=True)
        path = project.write("pyproject.toml", text)
        return project.cli("init", code=0).out, path.read_text()

    assert "parallel = true" not in init_with("[tool.evalstand]\nparallel = false\n")[1]
    said, text = init_with("[tool]\nevalstand = { timeout = 5 }\n")
    assert (text, "To turn on parallel" in said) == ("[tool]\nevalstand = { timeout = 5 }\n", True)
    project.write("evals/old_eval.py", "")
    assert init_with("")[1] == ""

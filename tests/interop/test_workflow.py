"""`evalstand init --github`: the workflow is valid, and its commands work on throw-away clones."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import COMMAND
from ruamel.yaml import YAML

WORKFLOW = ".github/workflows/evalstand.yml"
EVAL = "evaluate(name='qa', cases=numbered(12), task=lambda n: n if n >= {wrong} else None, scorers=[exact])"


def value_of(expression, context):
    """The part of GitHub's expression language that the workflow uses."""
    code = expression.replace("!cancelled()", "True").replace("&&", " and ").replace("||", " or ")
    code = re.sub(r"\b(github|env|steps|secrets|vars)\.[\w.]+", lambda found: repr(context.get(found[0], "")), code)
    return eval(code, {})


def expanded(variables, context):
    def text(found):
        value = value_of(found[1].strip(), context)
        return str(value).lower() if isinstance(value, bool) else str(value)

    return {name: re.sub(r"\$\{\{(.*?)\}\}", text, value) for name, value in variables.items()}


def play(origin, branch=None, action="opened", head="team/app"):
    """One job in a new clone: of main, or of a pull request. Gives each step's exit code, and the step summary."""
    clone, context = origin.clone(), {"github.event_name": "push", "github.repository": "team/app"}
    summary = clone.root.with_suffix(".md")
    summary.touch()
    if branch:
        clone.git("checkout", "-q", "--detach")
        clone.git("merge", "-q", "--no-ff", "-m", "Merge", f"origin/{branch}")
        context |= {"github.event_name": "pull_request", "github.event.action": action}
        context |= {"github.event.pull_request.number": 7, "github.event.pull_request.head.repo.full_name": head}
    workflow = YAML(typ="safe").load(clone.root / WORKFLOW)
    env = expanded(workflow["env"], context)
    context |= {f"env.{name}": value for name, value in env.items()} | {"steps.evals.outcome": "skipped"}
    env |= {"GITHUB_BASE_REF": "main" if branch else "", "GITHUB_STEP_SUMMARY": str(summary)}
    gh = clone.root.with_suffix(".bin") / "gh"  # it notes what GitHub would be asked
    gh.parent.mkdir()
    gh.write_text('#!/bin/sh\necho "gh $*" >> "$GITHUB_STEP_SUMMARY"\n')
    gh.chmod(0o755)
    env["GITHUB_REPOSITORY"] = "team/app"
    env["PATH"] = os.pathsep.join([str(gh.parent), str(Path(COMMAND).parent), os.environ["PATH"]])
    codes = {}
    for step in workflow["jobs"]["evals"]["steps"]:
        if not step.get("run", "").startswith(("evalstand", "gh ")):
            continue
        condition = step["if"].removeprefix("${{").removesuffix("}}").strip()
        if not value_of(condition, context) or (any(codes.values()) and "cancelled()" not in condition):
            continue
        folder = clone.root / workflow["defaults"]["run"]["working-directory"]
        shell, variables = ("bash", "-eo", "pipefail", "-c"), env | expanded(step.get("env", {}), context)
        codes[step["name"]] = clone.cli(step["run"], program=shell, env=variables, cwd=folder).code
        context[f"steps.{step.get('id')}.outcome"] = "failure" if codes[step["name"]] else "success"
    return codes, summary.read_text("utf-8")


def test_main_keeps_history_and_a_pull_request_is_gated_against_it(origin):
    author = origin.clone()
    author.write("app/pyproject.toml", "")
    author.write_eval(EVAL.format(wrong=1), "app/qa_eval.py")
    author.cli("-C", "app", "init", "--github", code=0)
    author.commit_and_push()
    for branch, wrong in (("better", 0), ("worse", 10)):
        author.write_eval(EVAL.format(wrong=wrong), "app/qa_eval.py")
        author.commit_and_push(branch)
    pulled, deployed = {"Pull the history": 0}, {"Deploy to Pages": 0}

    codes, summary = play(origin)
    assert codes == pulled | {"Run the evals": 1, "Push the history": 0, "Publish the report": 0} | deployed
    assert "gh api --method POST repos/team/app/pages/builds" in summary
    assert "11 pass, 1 fail" in summary
    [recorded] = origin.run_ids()

    codes, summary = play(origin, "worse")
    assert codes == pulled | {"Run the evals": 1, "Publish a preview": 0} | deployed
    assert "worse" in summary and origin.git("rev-parse", "main")[0][:7] in summary
    assert origin.git("ls-tree", "gh-pages", "index.html", "pr-7/index.html").count("blob") == 2

    assert play(origin, "better", head="a/fork")[0] == pulled | {"Run the evals": 0}
    assert play(origin, "worse", "closed")[0] == {"Remove the preview": 0} | deployed
    assert not origin.git("ls-tree", "gh-pages", "pr-7")
    assert origin.run_ids() == [recorded]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
@pytest.mark.parametrize("flags", [(), ("--source", "git+https://example.com/team/evalstand@v1")])
def test_actionlint_accepts_it(project, flags):
    project.cli("init", "--github", *flags, code=0)

    checked = subprocess.run(["actionlint", WORKFLOW], cwd=project.root, capture_output=True, text=True)

    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_it_follows_the_repository_and_the_installation_and_overwrites_nothing(origin, tmp_path):
    clone = origin.clone()
    clone.git("checkout", "-q", "-b", "trunk")
    (installed := tmp_path / "site/evalstand_report-1.dist-info").mkdir(parents=True)
    (installed / "direct_url.json").write_text(
        '{"url": "https://me:token@example.com/evalstand", "vcs_info": {"vcs": "git", "commit_id": "abc"}}'
    )

    done = clone.cli("init", "--github", "--json", env={"PYTHONPATH": str(installed.parent)}, code=0)

    workflow = YAML(typ="safe").load(clone.root / WORKFLOW)
    assert done.json == {"written": [WORKFLOW]} and workflow["on"]["push"]["branches"] == ["trunk"]
    assert workflow["env"]["EVALSTAND_SOURCE"] == "git+https://example.com/evalstand@abc"
    edited = clone.write(WORKFLOW, "# mine")
    assert "nothing was written" in clone.cli("init", "--github", code=2).err and edited.read_text() == "# mine"

"""The GitHub Actions workflow of `init --github`, filled in for one repository."""

import json
import re
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from evalstand.base.git import Git
from evalstand.base.project import Project
from evalstand.site.resources import resource_folder

SOURCE_VARIABLE = "EVALSTAND_SOURCE"


@dataclass(frozen=True)
class Workflow:
    path: Path
    text: str
    main_branch: str
    source: str | None  # what pip installs evalstand from; None leaves that to a variable of the repository


def workflow_for(project: Project, source: str | None) -> Workflow:
    top = next((folder for folder in (project.root, *project.root.parents) if (folder / ".git").exists()), None)
    branch, source = _main_branch(Git(top)) if top else "main", source or _installed_from()
    values = {
        "MAIN_BRANCH": branch,
        "PROJECT_FOLDER": project.root.relative_to(top or project.root).as_posix(),
        "SOURCE": source or f"${{{{ vars.{SOURCE_VARIABLE} }}}}",
    }
    template = (resource_folder("templates") / "starter/github/evalstand.yml").read_text("utf-8")
    text = re.sub(r"__([A-Z_]+)__", lambda found: json.dumps(values[found[1]], ensure_ascii=False), template)
    return Workflow((top or project.root) / ".github/workflows/evalstand.yml", text, branch, source)


def _main_branch(git: Git) -> str:
    if default := git.ask("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"):
        return default.removeprefix("refs/remotes/origin/")
    usual = (name for name in ("main", "master") if git.ask("rev-parse", "--verify", "--quiet", f"refs/heads/{name}"))
    return next(usual, None) or git.ask("branch", "--show-current") or "main"


def _installed_from() -> str | None:
    """The Git URL and commit of this installation, if a CI machine could fetch the same."""
    for installed in distributions(name="evalstand-report"):
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
        if origin.get("vcs_info", {}).get("vcs") == "git" and origin["url"].startswith("https://"):
            return f"git+{re.sub('//[^/]*@', '//', origin['url'])}@{origin['vcs_info']['commit_id']}"
    return None

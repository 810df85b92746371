"""Fill in the GitHub Actions workflow that `evalstand init --github` writes, for one repository."""

import json
import re
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from evalstand.base.git import Git, work_tree
from evalstand.base.project import Project
from evalstand.site.rendering import resource_folder

SOURCE_VARIABLE = "EVALSTAND_SOURCE"
_PLACEHOLDER = re.compile(r"__([A-Z_]+)__")


@dataclass(frozen=True)
class Workflow:
    """A workflow file that is ready to be written, with what was filled into it."""

    path: Path
    text: str
    main_branch: str
    source: str | None  # what pip installs evalstand from; None leaves that to a variable of the repository


def workflow_for(project: Project, source: str | None) -> Workflow:
    """Return the workflow for the project's repository. Outside one, the project is taken to become its top."""
    repository = work_tree(project.root)
    top = repository or project.root
    main_branch = _main_branch(Git(repository)) if repository else "main"
    source = source or _installed_from()
    values = {
        "MAIN_BRANCH": main_branch,
        "PROJECT_FOLDER": project.root.relative_to(top).as_posix(),
        "SOURCE": source or "${{ vars." + SOURCE_VARIABLE + " }}",
    }
    template = (resource_folder("templates") / "starter/github/evalstand.yml").read_text("utf-8")
    # A JSON string is also a quoted YAML string, so any branch or folder name is safe.
    text = _PLACEHOLDER.sub(lambda match: json.dumps(values[match[1]], ensure_ascii=False), template)
    return Workflow(path=top / ".github/workflows/evalstand.yml", text=text, main_branch=main_branch, source=source)


def _main_branch(git: Git) -> str:
    """Return the remote's default branch, or else a local branch with a usual name, or else the current one."""
    default = git.ask("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
    if default:
        return default.removeprefix("refs/remotes/origin/")
    for name in ("main", "master"):
        if git.ask("rev-parse", "--verify", "--quiet", f"refs/heads/{name}"):
            return name
    return git.ask("branch", "--show-current") or "main"


def _installed_from() -> str | None:
    """Return the Git URL and commit of this installation, if a CI machine could fetch the same."""
    for installed in distributions(name="evalstand-report"):
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
        if origin.get("vcs_info", {}).get("vcs") == "git" and origin["url"].startswith("https://"):
            url = re.sub("//[^/]*@", "//", origin["url"])  # it may hold a token, and the workflow is committed
            return f"git+{url}@{origin['vcs_info']['commit_id']}"
    return None

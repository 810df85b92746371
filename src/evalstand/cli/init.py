"""`evalstand init`: write a starter project, or a workflow for GitHub Actions."""

import os
from pathlib import Path

import click

from evalstand.base.errors import UsageError
from evalstand.cli.common import Invocation, command
from evalstand.site.resources import resource_folder


@command("evalstand init && evalstand run")
@click.option("--github", is_flag=True, help="Write a GitHub Actions workflow instead.")
@click.option("--source", metavar="URL", help="Where the workflow gets evalstand: a Git URL or a path.")
def init(invocation: Invocation, github: bool, source: str | None) -> None:
    """Write a starter eval and its cases into the current folder. It runs at once, without a key."""
    if github:
        _write_workflow(invocation, source)
    elif source is not None:
        raise UsageError("--source is for the workflow. Add --github.")
    else:
        _write_starter(invocation)


def _write_starter(invocation: Invocation) -> None:
    """Copy the starter's files into the current folder: all of them, or none if any name is taken."""
    templates = [path for path in sorted((resource_folder("templates") / "starter").iterdir()) if path.is_file()]
    # The eval file is kept under another suffix, where `evalstand run` in a checkout does not find it.
    contents = {template.name.removesuffix(".txt"): template.read_bytes() for template in templates}
    taken = [name for name, data in contents.items() if _is_taken(Path(name), data)]
    if taken:
        raise UsageError(f"This folder has its own {' and '.join(taken)}, so nothing was written. Use an empty folder.")
    for name, data in contents.items():
        Path(name).write_bytes(data)
    invocation.say([f"Wrote {' and '.join(contents)}.", "", f"Run it:  {invocation.command_line('run')}"])
    invocation.emit({"written": list(contents)})


def _write_workflow(invocation: Invocation, source: str | None) -> None:
    """Write the workflow into the repository, and list the steps that are left to the user."""
    from evalstand.interop.workflow import SOURCE_VARIABLE, workflow_for  # slow, and a plain `init` needs none of it

    workflow = workflow_for(invocation.project, source)
    name = os.path.relpath(workflow.path)
    data = workflow.text.encode()
    if _is_taken(workflow.path, data):
        raise UsageError(f"The repository has its own {name}, so nothing was written. Rename or remove it first.")
    workflow.path.parent.mkdir(parents=True, exist_ok=True)
    workflow.path.write_bytes(data)

    steps = []
    if workflow.source is None:
        steps.append(
            f"Set the repository variable {SOURCE_VARIABLE} to evalstand's Git URL, as git+https://HOST/OWNER/REPO@TAG."
        )
    steps += [
        "Add the keys that your evals need as repository secrets, and name them in the workflow.",
        f"Commit it to {workflow.main_branch}. A pull request has no baseline until it has run there.",
        "Have GitHub Pages serve the branch gh-pages.",
    ]
    notice = "It pushes and publishes prompts, inputs and outputs. A Pages site can be public even if the code is not."
    invocation.say([f"Wrote {name}.", notice, ""])
    invocation.say(f"{number}. {step}" for number, step in enumerate(steps, 1))
    invocation.emit({"written": [name]})


def _is_taken(path: Path, data: bytes) -> bool:
    """Return whether writing here would replace something. A file with the same bytes may be written again."""
    if path.is_file():
        return path.read_bytes() != data
    return path.exists() or path.is_symlink()

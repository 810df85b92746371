"""`evalstand init`: a starter project, or a workflow for GitHub Actions."""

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
    files = [file for file in sorted((resource_folder("templates") / "starter").iterdir()) if file.is_file()]
    # The eval file is kept under another suffix, where `evalstand run` in a checkout does not find it.
    contents = {Path(file.name.removesuffix(".txt")): file.read_bytes() for file in files}
    if taken := [str(path) for path, data in contents.items() if _is_taken(path, data)]:
        raise UsageError(f"This folder has its own {' and '.join(taken)}, so nothing was written. Use an empty folder.")
    for path, data in contents.items():
        path.write_bytes(data)
    names = [str(path) for path in contents]
    invocation.say([f"Wrote {' and '.join(names)}.", "", f"Run it:  {invocation.command_line('run')}"])
    invocation.emit({"written": names})


def _write_workflow(invocation: Invocation, source: str | None) -> None:
    from evalstand.interop.workflow import SOURCE_VARIABLE, workflow_for

    workflow = workflow_for(invocation.project, source)
    name, data = os.path.relpath(workflow.path), workflow.text.encode()
    if _is_taken(workflow.path, data):
        raise UsageError(f"The repository has its own {name}, so nothing was written. Rename or remove it first.")
    workflow.path.parent.mkdir(parents=True, exist_ok=True)
    workflow.path.write_bytes(data)
    steps = [
        *[f"Set the repository variable {SOURCE_VARIABLE} to evalstand's Git URL, as git+https://HOST/OWNER/REPO@TAG."]
        * (workflow.source is None),
        "Add the keys that your evals need as repository secrets, and name them in the workflow.",
        f"Commit it to {workflow.main_branch}. A pull request has no baseline until it has run there.",
        "Have GitHub Pages serve the branch gh-pages.",
    ]
    notice = "It pushes and publishes prompts, inputs and outputs. A Pages site can be public even if the code is not."
    invocation.say([f"Wrote {name}.", notice, "", *(f"{number}. {step}" for number, step in enumerate(steps, 1))])
    invocation.emit({"written": [name]})


def _is_taken(path: Path, data: bytes) -> bool:
    return path.read_bytes() != data if path.is_file() else path.exists() or path.is_symlink()

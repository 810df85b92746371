"""The commands that start a project and look after it: `init`, `check`, `clean` and `version`.

Each imports what only it needs when it is used.
"""

import os
import shutil
from dataclasses import asdict
from pathlib import Path

import click

from evalstand.base.errors import UsageError
from evalstand.base.files import shown
from evalstand.base.version import __version__
from evalstand.cli.common import Invocation, command, confirmed, yes_option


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
    from evalstand.app.first_settings import write_first_settings
    from evalstand.site.rendering import resource_folder

    templates = [path for path in sorted((resource_folder("templates") / "starter").iterdir()) if path.is_file()]
    # The eval file is kept under another suffix, where `evalstand run` in a checkout does not find it.
    contents = {template.name.removesuffix(".txt"): template.read_bytes() for template in templates}
    taken = [name for name, data in contents.items() if _is_taken(Path(name), data)]
    if taken:
        raise UsageError(f"This folder has its own {' and '.join(taken)}, so nothing was written. Use an empty folder.")
    settings = write_first_settings(invocation.project)  # first, since the starter is an eval file
    for name, data in contents.items():
        Path(name).write_bytes(data)
    invocation.say([f"Wrote {' and '.join(contents)}."])
    names, file = " and ".join(settings.names), shown(invocation.project.root / "pyproject.toml")
    if settings.were_written:
        invocation.say([f"Turned on {names} in {file}."])
    elif names:
        invocation.say([f"{file} was left as it is. To turn on {names}, add that to its tool.evalstand table."])
    invocation.say(["", f"Run it:  {invocation.command_line('run')}"])
    invocation.emit({"written": list(contents)})


def _write_workflow(invocation: Invocation, source: str | None) -> None:
    """Write the workflow into the repository, and list the steps that are left to the user."""
    from evalstand.interop.workflow import SOURCE_VARIABLE, workflow_for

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


@command("evalstand check --record backup/record")
def check(invocation: Invocation) -> int:
    """Read the whole Record to look for damage. Exits with 1 if there is any, and names each damaged file."""
    from evalstand.record.upkeep import verify
    from evalstand.report import formatting as fmt

    catalog = invocation.catalog()
    verified = verify(catalog)
    invocation.warn(catalog.incomplete_warnings())
    counted = f"{fmt.plural(verified.runs, 'Run')} and {fmt.plural(verified.attempts, 'Attempt')} checked"
    outcome = fmt.plural(len(verified.problems), "problem") if verified.problems else "no damage"
    invocation.say([*(f"{fmt.visible(problem)}." for problem in verified.problems), f"{counted}: {outcome}."])
    invocation.emit({"ok": not verified.problems, **asdict(verified), "incomplete": catalog.incomplete})
    return 1 if verified.problems else 0


@command("evalstand clean --site --cache")
@click.option("--crashed", is_flag=True, help="The Runs whose process was killed or crashed. [default]")
@click.option("--cache", is_flag=True, help="The cached model replies, which will be paid for again.")
@click.option("--site", is_flag=True, help="The built report, and the figures that builds have cached.")
@yes_option
def clean(invocation: Invocation, crashed: bool, cache: bool, site: bool, yes: bool) -> None:
    """Remove crashed Runs, the cache or the site. Finished Runs, and Runs in progress, are never touched."""
    project = invocation.project
    removed = _remove_crashed_runs(invocation, yes=yes) if crashed or not (cache or site) else []
    for folder, wanted in ((project.cache, cache), (project.site, site), (project.facts, site)):
        if wanted and folder.exists():
            shutil.rmtree(folder)
            removed.append(shown(folder))
    invocation.say([f"Removed {name}" for name in removed] or ["Nothing to remove."])
    invocation.emit({"removed": removed})


def _remove_crashed_runs(invocation: Invocation, *, yes: bool) -> list[str]:
    """Remove the Runs that have no seal and no writer, and return their ids. Say first what work would be lost."""
    from evalstand.record.upkeep import finished_attempts, remove_run
    from evalstand.report.formatting import plural

    record = invocation.project.record
    run_ids = invocation.catalog().incomplete
    if attempts := sum(finished_attempts(record, run_id) for run_id in run_ids):
        resume = invocation.command_line("run", "--resume")
        held = f"The crashed Runs hold {plural(attempts, 'finished Attempt')}, which `{resume}` would keep."
        if yes:
            invocation.warn([f"{held} Removing them, since --yes was given."])
        elif not confirmed(f"{held} Remove them?"):
            raise UsageError(f"{held} Nothing was removed; --yes removes them.")
    return [run_id for run_id in run_ids if remove_run(record, run_id)]


@command("evalstand version --json")
def version(invocation: Invocation) -> None:
    """Print the version. With --json, the Record format that it writes too."""
    from evalstand.record.schema import FORMAT

    invocation.say([f"evalstand {__version__}"])
    invocation.emit({"version": __version__, "record_format": FORMAT})

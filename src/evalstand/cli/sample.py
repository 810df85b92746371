"""The options that choose what a site is of, and the site JSON that the reading commands print from."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from evalstand.base.errors import UsageError
from evalstand.cli.common import Invocation
from evalstand.record.catalog import Catalog
from evalstand.site.build import build
from evalstand.site.choice import Choice, Stage
from evalstand.site.reading import Site

_Command = TypeVar("_Command", bound=Callable[..., Any])
_PATH = click.Path(path_type=Path)

templates_option = click.option("--templates", type=_PATH, metavar="DIR", help="Templates that override ours.")
scores_only_option = click.option(
    "--scores-only", is_flag=True, help="Leave out every input, output, trace, log and error text."
)


def sample_options(function: _Command) -> _Command:
    runs = click.option(
        "--run", "runs", multiple=True, metavar="RUN", help="Only these Runs: id, prefix, latest, previous."
    )
    only = click.option(
        "-e", "--experiment", "experiments", multiple=True, metavar="NAME", help="Only these Experiments."
    )
    pool = click.option("--pool", is_flag=True, help="Count every matching Attempt, not only the newest of each slot.")
    report = click.option("--report", type=_PATH, metavar="FILE", help="A Python file whose pages(sample) adds pages.")
    return runs(only(pool(report(function))))


def choice_of(invocation: Invocation, catalog: Catalog, given: dict[str, Any]) -> Choice:
    """From the values of the options above."""
    report, templates = (
        given.get(name) and invocation.project.relative(given[name]) for name in ("report", "templates")
    )
    run_ids = named_runs(catalog, given["runs"], given["experiments"])
    return Choice(run_ids, given["experiments"], given["pool"], given.get("scores_only", False), report, templates)


def named_runs(catalog: Catalog, names: Sequence[str], experiments: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(run.id for name in names for run in catalog.find_all(name, experiments)))


def named_run(catalog: Catalog, name: str, experiments: Sequence[str]) -> str:
    if len(run_ids := named_runs(catalog, [name], experiments)) > 1:
        raise UsageError(f"{name!r} means one Run, so give -e once.")
    return run_ids[0]


def built_site(invocation: Invocation, catalog: Catalog, last: Stage, choice: Choice | None = None) -> Site:
    """Up-to-date JSON, as far as it is needed."""
    choice = choice or Choice()
    folder = choice.working_folder(invocation.project)
    build(invocation.project, catalog, folder, choice, last)
    return Site(folder)

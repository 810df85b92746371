"""The flags that choose what a site holds, and the site that the reading commands print from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import click

from evalstand.base.errors import UsageError
from evalstand.cli.common import COUNT, PATH, Invocation, experiments_option
from evalstand.record.catalog import Catalog
from evalstand.site.build import BuildOptions, Stage, site_for_reading
from evalstand.site.reading import Site, run_of

_Function = TypeVar("_Function", bound=Callable[..., object])

templates_option = click.option(
    "--templates", type=PATH, metavar="DIR", help="Templates that replace the built-in ones."
)
scores_only_option = click.option(
    "--scores-only", is_flag=True, help="Leave out every input, output, trace, log and error text."
)
with_sources_option = click.option(
    "--with-sources", is_flag=True, help="Include the text of prompts and code that the diffs between Runs need."
)


def storage_options(function: _Function) -> _Function:
    """Add `--compact` and `--keep` to a command."""
    compact = click.option(
        "--compact/--no-compact", default=None, help="Make it smaller, with no copy of the results under api/."
    )
    keep = click.option(
        "--keep",
        type=COUNT,
        metavar="N",
        help="Hold the cases of only the current results and each Experiment's last N Runs.",
    )
    return compact(keep(function))


def sample_options(function: _Function) -> _Function:
    """Add `--run`, `-e`, `--pool` and `--report` to a command."""
    runs = click.option(
        "--run", "runs", multiple=True, metavar="RUN", help="Only these Runs: id, prefix, latest, previous."
    )
    pool = click.option("--pool", is_flag=True, help="Count every result that is not stale, not only the newest.")
    report = click.option("--report", type=PATH, metavar="FILE", help="A Python file whose pages(sample) adds pages.")
    return runs(experiments_option(pool(report(function))))


@dataclass(frozen=True)
class SiteFlags:
    """The values of the flags above, as the user typed them. A flag that a command lacks has its default."""

    runs: tuple[str, ...] = ()
    experiments: tuple[str, ...] = ()
    pool: bool = False
    report: Path | None = None
    templates: Path | None = None
    scores_only: bool = False
    with_sources: bool = False
    compact: bool | None = None
    keep: int | None = None

    def resolve(self, invocation: Invocation, catalog: Catalog) -> BuildOptions:
        """Return the build's options: the Runs by their ids, and the paths from the project's root."""
        if self.with_sources and self.scores_only:
            raise UsageError("--scores-only leaves out all text, so it cannot be --with-sources. Give one of them.")
        project = invocation.project
        return BuildOptions(
            run_ids=_named_runs(catalog, self.runs, self.experiments),
            experiments=self.experiments,
            pool=self.pool,
            scores_only=self.scores_only,
            with_sources=self.with_sources,
            report=project.relative(self.report) if self.report else None,
            templates=project.relative(self.templates) if self.templates else None,
            compact=self.compact,
            keep=self.keep,
        )


def _named_runs(catalog: Catalog, names: Sequence[str], experiments: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(run.id for name in names for run in catalog.find_all(name, experiments)))


def named_run(catalog: Catalog, name: str, experiments: Sequence[str]) -> str:
    """Return the id of the one Run that a name means, or of the Run that executed an @ATTEMPT."""
    if name.startswith("@"):
        return catalog.find(run_of(name)).id
    run_ids = _named_runs(catalog, [name], experiments)
    if len(run_ids) > 1:
        raise UsageError(f"{name!r} means one Run, so give -e once.")
    return run_ids[0]


def built_site(invocation: Invocation, catalog: Catalog, last: Stage, options: BuildOptions | None = None) -> Site:
    """Bring the site's JSON up to date as far as the stage `last`, and return it."""
    return site_for_reading(invocation.project, catalog, options or BuildOptions(), last)

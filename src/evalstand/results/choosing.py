"""The results that `[RUN] [-e NAME]` means to a command that goes through them, such as `export` and `review`."""

from collections.abc import Sequence
from typing import NamedTuple

from evalstand.base.errors import UsageError
from evalstand.base.project import Project
from evalstand.record.names import expand_experiments
from evalstand.results.current import current_runs
from evalstand.results.facts import FactReader
from evalstand.results.sample import EvalSample, current_sample, run_sample


class ChosenEvals(NamedTuple):
    """Each Eval of some Runs or Experiments, and what is amiss with the choice."""

    evals: list[EvalSample]
    warnings: list[str]


def chosen_evals(reader: FactReader, project: Project, run: str | None, patterns: Sequence[str]) -> ChosenEvals:
    """Return the Evals of the Runs that `run` names, or without it the current ones, stale or not."""
    catalog = reader.catalog
    if run is not None:
        runs = catalog.find_all(run, patterns)
        warnings = [f"{each.id} was cancelled before it finished." for each in runs if not catalog.is_published(each)]
        return ChosenEvals([sample for each in runs for sample in run_sample(reader, each).evals.values()], warnings)
    if not catalog.published:
        raise UsageError("No Run has completed yet. Start with: evalstand run")
    experiments = expand_experiments(patterns, (each.header.name for each in catalog.published))
    current = current_runs(catalog, project, experiments)
    samples = [current_sample(reader, matching) for matching in current.by_experiment().values()]
    return ChosenEvals([each for sample in samples for each in sample.evals.values()], list(current.warnings))

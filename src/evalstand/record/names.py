"""What the names that users type mean: a Run's id or a prefix of it, `latest`, `previous`, and patterns for `-e`.

The rules need only a `RunListing` of each Run, so they are the same for a Record and for a built site that has none.
"""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from evalstand.base.errors import UsageError, choices

RELATIVE_NAMES = ("latest", "previous")


class RunNotFound(UsageError):
    """No Run answers to a name. A name that fits several Runs raises a plain UsageError."""


class UnknownRun(RunNotFound):
    """The name is not an id, a prefix of one, `latest`, `previous` or an Experiment's name."""


class RunListing(NamedTuple):
    """As much of a published Run as it takes to find it by name."""

    id: str
    experiment: str
    batch_id: str
    shard: str | None


def resolve_run(
    name: str,
    experiment: str | None,
    published: Sequence[RunListing],
    ids: Iterable[str],
    suggestions: Iterable[str] = (),
) -> str:
    """Return the id of the one Run that `name` means.

    `published` comes newest first. Only those Runs can be `latest` or `previous`, and only for these two names does the
    `experiment` pattern count. A prefix may fit any of `ids`. An error offers the nearest of `suggestions`.
    """
    if name in RELATIVE_NAMES:
        return _resolve_relative(name, experiment, published)
    prefix = name if name.startswith("run-") else f"run-{name}"
    found = [run_id for run_id in ids if run_id.startswith(prefix)]
    if len(found) > 1:
        raise UsageError(f"{name!r} fits {len(found)} Runs, such as {', '.join(found[:4])}. Type more of the id.")
    if found:
        return found[0]
    if any(run.experiment == name for run in published):
        raise RunNotFound(f"{name!r} is an Experiment, not a Run. For its newest Run, type: latest -e {name!r}")
    raise UnknownRun(f"There is no Run {name!r}. {choices(prefix, suggestions, 'Runs')}")


def fits(name: str, pattern: str) -> bool:
    """Return whether a name fits a glob. A name always fits itself, even if it holds a character such as `[`."""
    return name == pattern or fnmatchcase(name, pattern)


def expand_experiments(patterns: Iterable[str], known: Iterable[str]) -> list[str]:
    """Return the names of the Experiments that `-e` patterns fit, each once, in the order of the patterns.

    A pattern that fits nothing is an error.
    """
    names = sorted(set(known))
    found: list[str] = []
    for pattern in patterns:
        fitting = [name for name in names if fits(name, pattern)]
        if not fitting:
            raise RunNotFound(f"No Run is of an Experiment {pattern!r}. {choices(pattern, names, 'Experiments')}")
        found += fitting
    return list(dict.fromkeys(found))


def experiments_meant(pattern: str, published: Sequence[RunListing]) -> list[str]:
    """Return the Experiments that `latest -e PATTERN` means.

    An exact name means that Experiment alone, or one named `a*` could never be told from `ab`.
    """
    _require_any(published)
    known = {run.experiment for run in published}
    return [pattern] if pattern in known else expand_experiments([pattern], known)


def _resolve_relative(word: str, pattern: str | None, published: Sequence[RunListing]) -> str:
    """Return the id of an Experiment's `latest` or `previous` Run."""
    _require_any(published)
    if pattern is None:
        experiments = sorted(run.experiment for run in published if run.batch_id == published[0].batch_id)
    else:
        experiments = experiments_meant(pattern, published)
    if len(experiments) > 1:
        which = "The latest command made a Run of each of" if pattern is None else f"{pattern!r} fits"
        raise UsageError(f"{which} {', '.join(map(repr, experiments))}. Choose one with -e.")

    latest, *earlier = [run for run in published if run.experiment == experiments[0]]
    if word == "latest":
        return latest.id
    # Only a Run of the same shard has the same cases.
    previous = next((run for run in earlier if run.shard == latest.shard), None)
    if previous is None:
        of_shard = f" of shard {latest.shard}" if latest.shard else ""
        raise RunNotFound(
            f"{latest.experiment!r} has only one Run{of_shard}, {latest.id}, so there is no previous one."
        )
    return previous.id


def _require_any(published: Sequence[RunListing]) -> None:
    if not published:
        raise RunNotFound("No Run has completed yet. Start with: evalstand run")

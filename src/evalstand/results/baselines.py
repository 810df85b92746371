"""`--baseline`: finding the Sample that each Experiment is gated against, before any work is paid for."""

from evalstand.base.errors import UsageError
from evalstand.base.git import Git, GitError, GitMissing
from evalstand.base.project import Project
from evalstand.record.catalog import Catalog
from evalstand.record.names import RELATIVE_NAMES
from evalstand.record.reader import SlotReader
from evalstand.record.stored import StoredRun
from evalstand.results.facts import FactReader
from evalstand.results.sample import Sample, merged_sample, named_sample


def find_baselines(project: Project, name: str, experiments: list[str]) -> dict[str, Sample]:
    """Return the recorded baseline of each Experiment that has one.

    There is none if `name` is another Experiment of the same Batch, whose results do not exist yet.
    """
    if name in experiments and len(experiments) > 1:
        return {}
    with SlotReader(Catalog.read(project.record)) as slots:
        reader = FactReader(slots)
        if name.startswith("git:"):
            return _at_commit(reader, project, name.removeprefix("git:"), experiments)
        if name in RELATIVE_NAMES:
            recorded = {run.header.name for run in reader.catalog.published}
            # A new Experiment is ungated, unless all are new: then looking for their Runs gives the error.
            gated = [experiment for experiment in experiments if experiment in recorded] or experiments
            return {each: merged_sample(reader, _with_other_shards(reader.catalog, name, each)) for each in gated}
        return dict.fromkeys(experiments, named_sample(reader, project, name))


def _with_other_shards(catalog: Catalog, name: str, experiment: str) -> list[StoredRun]:
    """Return the Run that `latest` or `previous` means, and if it is a shard, the other shards at its commit."""
    run = catalog.find(name, experiment)
    if run.header.shard is None:
        return [run]
    others = [
        other
        for other in catalog.published
        if other.header.name == experiment
        and other.header.git_sha == run.header.git_sha
        and other.header.shard not in (None, run.header.shard)
    ]
    return [run, *others]


def _at_commit(reader: FactReader, project: Project, ref: str, experiments: list[str]) -> dict[str, Sample]:
    """Return each Experiment's results at the nearest of `ref` and its ancestors that has any.

    A Run from a dirty work tree is passed over: it may be of the very change that is being gated. So is one that
    measured nothing, or an outage on the main branch would block every pull request.
    """
    commits = _ancestors(project, ref)
    baselines = {}
    for experiment in experiments:
        by_commit: dict[str | None, list[StoredRun]] = {}
        for run in reader.catalog.published:
            if run.header.name == experiment and not run.header.git_dirty:
                by_commit.setdefault(run.header.git_sha, []).append(run)
        for commit in commits:
            if runs := [run for run in by_commit.get(commit, ()) if _has_measured(reader.slots, run)]:
                baselines[experiment] = merged_sample(reader, runs)
                break
    if not baselines:
        raise UsageError(
            f"--baseline git:{ref}: no Run of {', '.join(map(repr, experiments))} was recorded from a clean "
            f"work tree at {ref} or an ancestor. Run it there first, or if it is new, once without --baseline. "
            "A shallow clone has to fetch more history."
        )
    return baselines


def _has_measured(reader: SlotReader, run: StoredRun) -> bool:
    return any(slot.attempt and slot.attempt.status not in ("error", "unmeasured") for slot in reader.all_slots(run))


def _ancestors(project: Project, ref: str) -> list[str]:
    """Return the ref's commit and then its ancestors, or raise an error that says how to fetch it."""
    if not ref:
        raise UsageError("--baseline git: needs a branch, a tag or a commit, as in git:origin/main.")
    try:
        return Git(project.root).ancestors(ref)
    except GitMissing:
        raise UsageError(f"--baseline git:{ref} needs Git, which is not on PATH. Install it, or name a Run.") from None
    except GitError as error:
        first_line = error.stderr.partition("\n")[0]
        hint = "Fetch it first" if ref.startswith("origin/") else f"In CI, try git:origin/{ref}"
        raise UsageError(f"--baseline git:{ref}: Git cannot find that commit ({first_line}). {hint}.") from None

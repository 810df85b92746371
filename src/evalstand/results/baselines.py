"""`--baseline`: finding the Sample that each Experiment is gated against, before any work is paid for."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from evalstand.base.errors import UsageError
from evalstand.base.git import Git, GitError, GitMissing
from evalstand.base.project import Project
from evalstand.record.catalog import Catalog
from evalstand.record.names import RELATIVE_NAMES
from evalstand.record.reader import SlotReader
from evalstand.record.stored import StoredRun
from evalstand.results.coverage import fullest, joint_coverage
from evalstand.results.current import EvalRun, evals_of
from evalstand.results.facts import FactReader
from evalstand.results.sample import Sample, named_sample, run_sample, sample_of


def find_baselines(project: Project, name: str, planned: Mapping[str, Sequence[str]]) -> dict[str, Sample]:
    """Return the recorded baseline of each Experiment that has one. `planned` has the Evals that each will run.

    There is none if `name` is another Experiment of the same Batch, whose results do not exist yet.
    """
    if name in planned and len(planned) > 1:
        return {}
    with SlotReader(Catalog.read(project.record)) as slots:
        reader = FactReader(slots)
        if name.startswith("git:"):
            return _at_commit(reader, project, name.removeprefix("git:"), planned)
        if name in RELATIVE_NAMES:
            recorded = {run.header.name for run in reader.catalog.published}
            # A new Experiment is ungated, unless all are new: then looking for their Runs gives the error.
            gated = [experiment for experiment in planned if experiment in recorded] or list(planned)
            return {each: _relative(reader, name, each, planned[each]) for each in gated}
        return dict.fromkeys(planned, named_sample(reader, project, name))


def _of_eval(runs: Iterable[StoredRun], eval_name: str) -> list[EvalRun]:
    return [each for run in runs for each in evals_of(run) if each.eval.name == eval_name]


def _relative(reader: FactReader, name: str, experiment: str, eval_names: Sequence[str]) -> Sample:
    """Return the results that `latest` or `previous` means for each Eval, with partial Runs passed over."""
    plain = reader.catalog.find(name, experiment)
    runs = [run for run in reader.catalog.published if run.header.name == experiment]
    chosen = []
    for eval_name in eval_names:
        history = _of_eval(runs, eval_name)
        found = _fullest_with_shards(history, history)
        if found and name == "previous":
            latest = found[0]
            earlier = history[history.index(latest) + 1 :]
            same_shard = [each for each in earlier if each.run.header.shard == latest.run.header.shard]
            found = _fullest_with_shards(same_shard, history) or _of_eval([plain], eval_name)
        if found:
            chosen.append(found)
    return sample_of(reader, chosen) if chosen else run_sample(reader, plain)


def _fullest_with_shards(candidates: list[EvalRun], history: list[EvalRun]) -> list[EvalRun] | None:
    return fullest((_with_other_shards(each, history) for each in candidates), joint_coverage)


def _with_other_shards(eval_run: EvalRun, history: list[EvalRun]) -> list[EvalRun]:
    """Return a Run, and if it is a shard, the other shards at its commit."""
    header = eval_run.run.header
    if header.shard is None:
        return [eval_run]
    at_commit = [other for other in history if other.run.header.git_sha == header.git_sha]
    return [eval_run, *(other for other in at_commit if other.run.header.shard not in (None, header.shard))]


def _at_commit(
    reader: FactReader, project: Project, ref: str, planned: Mapping[str, Sequence[str]]
) -> dict[str, Sample]:
    """Return each Eval's results at the nearest of `ref` and its ancestors that has any, or at a fuller one.

    A Run from a dirty work tree is passed over: it may be of the very change that is being gated. So is one that
    measured nothing, or an outage on the main branch would block every pull request.
    """
    commits = _ancestors(project, ref)
    baselines = {}
    for experiment, eval_names in planned.items():
        by_commit: dict[str | None, list[StoredRun]] = {}
        for run in reader.catalog.published:
            if run.header.name == experiment and not run.header.git_dirty:
                by_commit.setdefault(run.header.git_sha, []).append(run)
        nearest_first = [by_commit[commit] for commit in commits if commit in by_commit]
        chosen = [found for name in eval_names if (found := _fullest_commit(reader.slots, nearest_first, name))]
        if not chosen:  # its Evals are all new, which the gate then says of the nearest Run
            measured = (run for runs in nearest_first for run in runs if _has_measured(reader.slots, run))
            chosen = [[each] for run in islice(measured, 1) for each in evals_of(run)]
        if chosen:
            baselines[experiment] = sample_of(reader, chosen)
    if not baselines:
        raise UsageError(
            f"--baseline git:{ref}: no Run of {', '.join(map(repr, planned))} was recorded from a clean "
            f"work tree at {ref} or an ancestor. Run it there first, or if it is new, once without --baseline. "
            "A shallow clone has to fetch more history."
        )
    return baselines


def _fullest_commit(reader: SlotReader, commits: list[list[StoredRun]], eval_name: str) -> list[EvalRun] | None:
    """Return an Eval's Runs at one of some commits, which are given nearest first."""
    measured = ([each for each in _of_eval(runs, eval_name) if _has_measured(reader, each.run)] for runs in commits)
    return fullest(filter(None, measured), joint_coverage)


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

"""Gathering the current Sample from the Record and from the project's files as they are now."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from evalstand.base.project import Project
from evalstand.base.sources import Source, fingerprint
from evalstand.record.catalog import Catalog
from evalstand.record.reader import Slot, SlotReader
from evalstand.report.calculations import Tally
from evalstand.report.filling import fill
from evalstand.report.projections import Document, about_eval, about_experiment
from evalstand.report.sample import Part, Selection, parts_of, select
from evalstand.report.tallies import Tallies
from evalstand.site.summaries import count


@dataclass(frozen=True)
class Chosen:
    sample: str  # "current", "pooled", or "recorded" when the project's files are not here
    selections: list[Selection]
    warnings: list[str]
    watched: list[str]  # the files, and the folders, whose change could change it

    def by_experiment(self) -> dict[str, list[Selection]]:
        found: dict[str, list[Selection]] = {}
        for selection in sorted(self.selections, key=lambda each: (each.basis.run.name, each.basis.eval.name)):
            found.setdefault(selection.basis.run.name, []).append(selection)
        return found


def outline(selections: Sequence[Selection]) -> list[Any]:
    """All that some of the Sample depends on, apart from the bytes of the Runs that it names."""
    return [
        [each.basis.run.id, each.basis.index, [part.run.id for part in each.matching], each.stale_because]
        for each in selections
    ]


def choose(catalog: Catalog, project: Project, experiments: Sequence[str], *, pool: bool = False) -> Chosen:
    """It goes through all published Runs, since any Batch may show that an Experiment is gone."""
    runs = [run for run in catalog.published if run.header.kind != "import"]  # an import declares nothing
    root = project.record.parent.parent if project.record.parent.name == ".evalstand" else project.root
    parts = [part for run in catalog.published for part in parts_of(run.header, run.sources())]
    is_here = any((root / file).is_file() for file in {each.file for run in runs for each in run.header.evals})
    today = cache(partial(fingerprint, root)) if is_here else None
    selections = [each for each in select(parts, today) if not experiments or each.basis.run.name in experiments]
    warnings = catalog.warnings()
    if runs and today:
        warnings += [
            f"{file} has changed since the last Run. Its Experiments are shown as they were declared then."
            for file, recorded in runs[0].header.experiment_files.items()
            if today(Source("file", file)) != recorded
        ]
    if runs and not experiments:
        waiting = runs[0].header.declared.keys() - {each.basis.run.name for each in selections}
        warnings += [
            f"{name} is declared, but has no results yet."
            for name in sorted(waiting)
            if runs[0].header.declared[name]["evals"]
        ]
    sources = {source for part in parts for source in part.used if source.kind != "package"}
    names = {each.name for each in sources}.union(runs[0].header.experiment_files if runs else ())
    sample = "pooled" if pool else "current" if is_here or not runs else "recorded"
    return Chosen(sample, selections, warnings, [str(root / name) for name in sorted(names)])


def filled(reader: SlotReader, selection: Selection, *, pool: bool) -> Iterator[tuple[Slot, Part | None]]:
    sealed, basis = reader.catalog.sealed, selection.basis
    run = sealed[basis.run.id]
    core, is_all = reader.core(run), basis.eval.expected == basis.eval.cases * basis.eval.repeat
    if is_all and selection.matching[0] is basis and run.seal and not (pool or run.seal.unfilled or core.damage):
        return ((slot, basis) for slot in reader.slots(run, basis.index))  # the usual case, which needs no memory
    return fill(
        selection, core.cases[basis.index], lambda part: reader.slots(sealed[part.run.id], part.index), pool=pool
    )


def experiment_document(
    reader: SlotReader, selections: list[Selection], summary_of: Callable[[str], Document], *, pool: bool
) -> Document:
    """One Experiment's part of the Sample. `members` has each Eval's slots, as stretches of a Run's own."""
    members: dict[str, list[list[Any]]] = {each.basis.eval.name: [] for each in selections}
    if summary := None if pool else _whole_run(reader, selections, summary_of):
        tallied = {name: summary[name] for name in Tally().figures()}
        by_eval, slices, start = summary["by_eval"], summary["slices"], 0
        for each in selections[0].basis.run.evals:
            members[each.name], start = [[summary["id"], start, each.expected]], start + each.expected
    else:
        tallies = Tallies([each.basis.eval for each in selections], with_slices=True)
        for selection in selections:
            for slot, part in filled(reader, selection, pool=pool):
                count(reader, tallies, slot)
                if part:
                    _extend(members[slot.eval], slot)
        (tallied, figures), slices = tallies.figures(), tallies.slices()
        by_eval = {
            each.basis.eval.name: about_eval(each.basis.eval, figures[each.basis.eval.name]) for each in selections
        }
    standing = {}
    for selection in selections:
        name, runs = selection.basis.eval.name, [part.run.id for part in selection.matching]
        used = {run_id for run_id, _, _ in members[name]} or {selection.basis.run.id}
        standing[name] = _standing(selection.stale_because, [run for run in runs if run in used])
        standing[name]["superseded"] = [run for run in runs if run not in used]
    newest = max((each.basis.run for each in selections), key=lambda run: run.started_at)
    stale_because = sorted({file for each in selections for file in each.stale_because})
    return {
        **about_experiment(newest),
        **_standing(stale_because, list(dict.fromkeys(run for each in standing.values() for run in each["runs"]))),
        **tallied,
        "by_eval": {name: by_eval[name] | standing[name] for name in members},
        "slices": {name: slices[name] for name in members},
        "members": members,
    }


def _whole_run(
    reader: SlotReader, selections: list[Selection], summary_of: Callable[[str], Document]
) -> Document | None:
    """The summary of the one Run that fills every slot, if one does: its figures need not be calculated again."""
    header = selections[0].basis.run
    seal = reader.catalog.sealed[header.id].seal
    is_all = len(selections) == len(header.evals) and all(
        each.matching[0].run is each.basis.run is header for each in selections
    )
    if not is_all or not seal or seal.other_calls:
        return None
    summary = summary_of(header.id)
    return summary if summary["result_count"] == header.first_slots[-1] else None


def _extend(stretches: list[list[Any]], slot: Slot) -> None:
    if stretches and stretches[-1][0] == slot.run_id and sum(stretches[-1][1:]) == slot.ordinal:
        stretches[-1][2] += 1
    else:
        stretches.append([slot.run_id, slot.ordinal, 1])


def named_experiment(run: Document) -> Document:
    """A Run that `--run` names: whole, with its own denominator."""
    standing = _standing([], [run["id"]])
    return (
        run
        | standing
        | {"by_eval": {name: each | standing | {"superseded": []} for name, each in run["by_eval"].items()}}
    )


def _standing(stale_because: list[str], runs: list[str]) -> Document:
    return {"stale": bool(stale_because), "stale_because": stale_because, "runs": runs}

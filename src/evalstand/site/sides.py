"""Reading the two sides of a comparison from the Record: some Runs, or an Experiment's current results."""

from collections.abc import Iterable, Iterator, Sequence

from evalstand.base.errors import UsageError, choices
from evalstand.base.project import Project
from evalstand.record.catalog import Catalog
from evalstand.record.reader import Slot, SlotReader
from evalstand.record.schema import Reference, StoredAttempt
from evalstand.record.stored import StoredRun
from evalstand.report.cases import ROW_TEXT, text_of
from evalstand.report.comparison import compare
from evalstand.report.projections import Document, about_experiment, moment, result_of
from evalstand.report.sample import Part, Selection, parts_of
from evalstand.report.sides import EvalSide, Side
from evalstand.report.tallies import Tallies
from evalstand.site.current import choose, filled
from evalstand.site.reading import run_of
from evalstand.site.summaries import count


def named_side(reader: SlotReader, project: Project, name: str, experiment: str | None = None) -> Side:
    """An Experiment by its name, or else a Run."""
    catalog = reader.catalog
    experiments = sorted({run.header.name for run in catalog.published})
    if not name:  # as an unset shell variable gives; it is a prefix of every id
        raise UsageError(f"An empty name is no Run or Experiment. {choices(name, experiments, 'Experiments')}")
    if name in experiments:
        return experiment_side(reader, project, name)
    try:
        run = catalog.find(name, experiment)
    except UsageError as error:
        if str(error).startswith("There is no Run"):
            hint = choices(name, [*experiments, *catalog.sealed], "Experiments and Runs")
            raise UsageError(f"No completed Run or Experiment is named {name!r}. {hint}") from None
        raise
    if not catalog.is_published(run):
        raise UsageError(
            f"{run.id} was cancelled, so its cases are those that happened to finish first, and a comparison would "
            "mislead. Finish it with `evalstand run --resume`, and compare that Run."
        )
    return runs_side(reader, [run])


def runs_side(reader: SlotReader, runs: Sequence[StoredRun]) -> Side:
    """Runs of one Experiment, newest first. Each case comes from the newest that has it."""
    parts: dict[str, Part] = {}
    for run in runs:
        for part in parts_of(run.header, run.sources()):
            parts.setdefault(part.eval.name, part)

    def slots() -> Iterator[Slot]:
        owners: dict[tuple[str, str | None], StoredRun] = {}
        for run in runs:
            yield from (
                slot for slot in reader.all_slots(run) if owners.setdefault((slot.eval, slot.case_id), run) is run
            )

    evals = _evals(reader, list(parts.values()), slots() if len(runs) > 1 else reader.all_slots(runs[0]))
    return _side(reader, evals, [run.id for run in runs], [])


def experiment_side(reader: SlotReader, project: Project, name: str) -> Side:
    selections = choose(reader.catalog, project, [name]).selections
    if not selections:  # it is no longer declared
        return runs_side(reader, [next(run for run in reader.catalog.published if run.header.name == name)])
    return selected_side(reader, selections, pool=False)


def selected_side(reader: SlotReader, selections: list[Selection], *, pool: bool) -> Side:
    used = set()

    def slots() -> Iterator[Slot]:
        for each in selections:
            for slot, _ in filled(reader, each, pool=pool):
                used.add(slot.run_id)
                yield slot

    evals = _evals(reader, [each.basis for each in selections], slots())
    run_ids = [run_id for run_id in reader.catalog.sealed if run_id in used] or [selections[0].basis.run.id]
    return _side(reader, evals, run_ids, sorted({file for each in selections for file in each.stale_because}))


def _evals(reader: SlotReader, parts: list[Part], slots: Iterable[Slot]) -> dict[str, EvalSide]:
    tallies = {part.eval.name: Tallies([part.eval]) for part in parts}
    evals = {part.eval.name: EvalSide(part, tallies[part.eval.name].by_eval[part.eval.name]) for part in parts}
    for slot in slots:
        count(reader, tallies[slot.eval], slot)
        evals[slot.eval].add(slot)
    return evals


def _side(reader: SlotReader, evals: dict[str, EvalSide], run_ids: list[str], stale: list[str]) -> Side:
    newest = reader.catalog.sealed[run_ids[0]].header
    about = about_experiment(newest) | {"runs": run_ids, "started_at": moment(newest.started_at)}
    return Side(about | {"git_sha": newest.git_sha, "git_dirty": newest.git_dirty, "stale_because": stale}, evals)


def compare_runs(catalog: Catalog, a: str, b: str) -> Document:
    with SlotReader(catalog) as reader:
        return compare(*(runs_side(reader, [catalog.find(each)]) for each in (a, b)))


def listed_texts(reader: SlotReader, comparison: Document, most: int | None) -> dict[str, Document]:
    """The input, expected value and output of the first broken and fixed cases' Attempts, by locator."""
    listed = [
        c
        for each in comparison["by_eval"].values()
        for key in ("broken_cases", "fixed_cases")
        for c in each[key][:most]
    ]
    locators = {case[side] for case in listed for side in ("a_locator", "b_locator")} - {None}
    origins = [Reference(f"run-{run_of(each)}", int(each.partition(".")[2])) for each in locators]
    return {each.locator: _texts(reader, each) for each in filter(None, map(reader.follow(origins), origins))}


def _texts(reader: SlotReader, attempt: StoredAttempt) -> Document:
    result = result_of(Slot("", "", 0, b"", "included", attempt), reader.attachments(attempt, ("case", "output")), 0)
    return {field: text_of(result, field)[:ROW_TEXT] for field in ("input", "expected", "output")}

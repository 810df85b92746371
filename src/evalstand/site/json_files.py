"""Making the site's JSON files from the Record. Each method of `JsonFiles` makes one kind of target of `targets`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from math import comb
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from evalstand.base.project import Project
from evalstand.record.reader import Slot
from evalstand.record.stored import StoredRun
from evalstand.report import paths
from evalstand.report.blocks import Page, to_data
from evalstand.report.changes import what_changed, what_changed_in
from evalstand.results import summaries
from evalstand.results.attempts import result_of, shards_of
from evalstand.results.changes import with_diffs
from evalstand.results.compare import compare
from evalstand.results.current import MatchingRuns
from evalstand.results.documents import (
    AttemptResult,
    BriefComparison,
    ComparedPair,
    Comparison,
    PageEntry,
    PageList,
    RankedEval,
    RankedExperiment,
    RunDetails,
    RunFile,
    RunSummary,
    SampleKind,
    SampleSummary,
    ShardList,
    SincePrevious,
    narrowed,
)
from evalstand.results.json_data import json_bytes
from evalstand.results.paired_values import correct_for_number
from evalstand.results.ranks import LabelPair, brief_comparison, reversed_comparison, standings
from evalstand.results.sample import EvalSample, Sample
from evalstand.results.scrubbing import scrubbed_comparison, scrubbed_result, scrubbed_run, scrubbed_summary
from evalstand.site.builder import Files, SiteFile, content_named
from evalstand.site.cache import CachedResults, joined
from evalstand.site.case_files import CaseFiles
from evalstand.site.reading import Site

if TYPE_CHECKING:
    from evalstand.site.own_pages import ReportPages


class Predecessor(NamedTuple):
    """The previous Run of one Eval of a Run."""

    key: str  # of their comparison
    run_id: str
    series: list[str]  # all the Runs of that Eval and Experiment, newest first


Predecessors: TypeAlias = dict[str, dict[str, Predecessor]]  # by the Run's id, and then by Eval

_IN_A_CUSTOM_ATTEMPT = ("case", "output", "error", "scores", "usage")  # the Attachments that a report file is given


class EvalSource(NamedTuple):
    """One Eval of a `SampleSource`, for the targets that need no other."""

    digest: str
    read: Callable[[], EvalSample]


@dataclass(frozen=True)
class SampleSource:
    """A Sample that is read only if a target that needs it must be rebuilt: a Run's, or an Experiment's."""

    key: str  # its part of the name of a comparison's file
    digest: str  # of all that it is read from
    run_ids: list[str] = field(compare=False)
    read: Callable[[], Sample] = field(compare=False)
    evals: Mapping[str, EvalSource] = field(compare=False, default_factory=dict)  # an Experiment's, by name


def _json_file(path: str, document: object) -> SiteFile:
    return SiteFile(path, json_bytes(document) + b"\n")


class JsonFiles:
    """Makes JSON files. `site` reads those that were made before them."""

    def __init__(self, results: CachedResults, site: Site, *, scores_only: bool) -> None:
        self._results, self._reader, self._site, self._scores_only = results, results.reader, site, scores_only
        # Neighbouring targets mostly use the same ones, and each may be large.
        self.sample: Callable[[SampleSource], Sample] = lru_cache(maxsize=3)(lambda source: source.read())
        self.read_comparison: Callable[[str], Comparison] = lru_cache(maxsize=4)(site.comparison)

    def run(self, run: StoredRun) -> Files:
        """Make a Run's shards of results, and then the summary that lists them."""
        shards, starts, ordinal = [], [], 0
        for number, shard in enumerate(shards_of(self._reader, run), 1):
            if self._scores_only:
                shard["results"] = list(map(scrubbed_result, shard["results"]))
            file = content_named(f"api/runs/{run.id}/results-{number}", ".json", json_bytes(shard))
            shards.append(file.path)
            starts.append(ordinal)
            ordinal += len(shard["results"]) + len(shard["missing"])
            yield file
        yield self._run_file(run, {"shards": shards, "shard_starts": starts})

    def compact_run(self, run: StoredRun, case_files: Callable[[], CaseFiles]) -> Files:
        """Make a Run's compact shards, and then the summary that lists them."""
        cases = case_files()
        yield from cases.compact(scores_only=self._scores_only)
        yield self._run_file(run, {"compact_shards": cases.shards, "shard_starts": cases.starts})

    def run_without_cases(self, run: StoredRun) -> Files:
        yield self._run_file(run, {})

    def _run_file(self, run: StoredRun, shards: ShardList) -> SiteFile:
        details = self._results.details(run)
        document: RunFile = {**(scrubbed_run(details) if self._scores_only else details), **shards}
        return _json_file(paths.run_json(run.id), document)

    def batch(self, run_ids: list[str]) -> Files:
        batch = summaries.batch_summary(self._summaries(run_ids))
        yield _json_file(paths.batch_json(batch["id"]), batch)

    def history(self, run_ids: list[str]) -> Files:
        runs = self._summaries(run_ids)
        yield _json_file(paths.RUNS, summaries.run_list(runs))
        sealed = self._results.catalog.sealed
        yield _json_file(paths.CHANGES, what_changed_in([sealed[run_id] for run_id in run_ids], set(run_ids)))
        yield _json_file("api/evals.json", summaries.eval_list(runs))
        yield _json_file("api/health.json", summaries.health(runs))

    def _summaries(self, run_ids: Iterable[str]) -> list[RunSummary]:
        return [narrowed(self._site.summary(run_id), RunSummary) for run_id in run_ids]

    def experiment(self, path: str, evals: list[MatchingRuns], *, pool: bool) -> Files:
        def details_of(run_id: str) -> RunDetails:
            return self._results.details(self._results.catalog.sealed[run_id])

        document = summaries.current_experiment(self._reader, evals, details_of, pool=pool)
        yield _json_file(path, scrubbed_summary(document) if self._scores_only else document)

    def comparison(self, key: str, a: SampleSource, b: SampleSource) -> Files:
        """Compare two Samples. Of two Experiments, only the Evals that have changed are compared again."""
        if len(a.evals) > 1 and len(b.evals) > 1:
            inputs = {name: joined([a.evals[name].digest, b.evals[name].digest]) for name in a.evals if name in b.evals}
            document = self._results.comparison(key, self.sample(a), self.sample(b), inputs)
        else:
            document = compare(self.sample(a), self.sample(b))
        if self._results.texts:
            document["changed"] = with_diffs(document["changed"], self._results.texts)
        yield _json_file(paths.comparison_json(key), scrubbed_comparison(document) if self._scores_only else document)

    def current(
        self,
        kind: SampleKind,
        warnings: list[str],
        experiments: list[RankedExperiment],
        pair_keys: Mapping[LabelPair, str],
        leader_keys: Mapping[LabelPair, str],
        predecessors: Predecessors,
    ) -> Files:
        """Make `current.json`, after filling in what the comparisons say of each Experiment."""
        for experiment in experiments:
            for eval_name, figures in experiment["by_eval"].items():
                since = figures["since_previous"] = self.since_previous(predecessors, figures["main_run"], eval_name)
                if since and kind != "named":
                    _add_later_runs(since, predecessors[since["b_run"]][eval_name].series, figures)
        pairs: dict[LabelPair, ComparedPair] = {
            pair: {"a": pair.a, "b": pair.b, "by_eval": self._briefs(key)} for pair, key in pair_keys.items()
        }
        for eval_name, (leader, *others) in standings(experiments).items():
            briefs = [pair["by_eval"][eval_name] for pair in pairs.values() if eval_name in pair["by_eval"]]
            correct_for_number(briefs, tests=max(comb(len(others) + 1, 2), len(briefs)))
            for other in others:
                pair = LabelPair(leader["label"], other["label"])
                brief = _brief_of_pair(pairs, pair, eval_name)
                other["by_eval"][eval_name]["against_leader"] = {**brief, "comparison": leader_keys[pair]}
        document: SampleSummary = {
            "sample": kind,
            "warnings": warnings,
            "experiments": experiments,
            "comparisons": list(pairs.values()),
        }
        yield _json_file(paths.CURRENT, document)

    def _briefs(self, key: str) -> dict[str, BriefComparison]:
        comparison = self.read_comparison(key)
        return {eval_name: brief_comparison(comparison, key, eval_name) for eval_name in comparison["by_eval"]}

    def since_previous(self, predecessors: Predecessors, run_id: str, eval_name: str) -> SincePrevious | None:
        """Return what changed in one Eval of a Run since its previous Run, or None if it is the first."""
        previous = predecessors.get(run_id, {}).get(eval_name)
        if previous is None:
            return None
        comparison, series = self.read_comparison(previous.key), previous.series
        return {
            **brief_comparison(comparison, previous.key, eval_name),
            "changed": what_changed(comparison),
            "a_run": previous.run_id,
            "b_run": run_id,
            "notes": [comparison["a"]["note"], comparison["b"]["note"]],
            "started_at": [comparison["a"]["started_at"], comparison["b"]["started_at"]],
            "partial_runs": series[series.index(run_id) + 1 : series.index(previous.run_id)],
            "undone_runs": [],
        }

    def notes(self, list_path: str, project: Project, files: list[str]) -> Files:
        from evalstand.site.own_pages import note_pages

        return self.pages(list_path, note_pages(project, files))

    def run_report_file(self, report: Path, sources: Mapping[str, SampleSource], project: Project) -> "ReportPages":
        """Run the project's report file on the Sample. `sources` is by the Experiment's label."""
        from evalstand.report.custom import CustomSample, Unfilled, attempt_of
        from evalstand.site.own_pages import report_pages

        attempts, unfilled = [], []
        for label, source in sources.items():
            for eval_name, sample in self.sample(source).evals.items():
                for slot in self._reader.slots_of(eval_name, sample.facts):
                    if slot.attempt is None:
                        unfilled.append(Unfilled(label, eval_name, slot.case_id, slot.repeat))
                        continue
                    link = paths.run_link(slot.run_id, slot.ordinal)
                    failures = [self._brief_result(slot._replace(attempt=failure)) for failure in slot.retried]
                    retried = [attempt_of(label, failure, link) for failure in failures]
                    attempts.append(attempt_of(label, self._brief_result(slot), link, retried))
        return report_pages(report, CustomSample(attempts, unfilled), project)

    def _brief_result(self, slot: Slot) -> AttemptResult:
        return result_of(slot, self._reader.slots.attachments(slot.attempt, _IN_A_CUSTOM_ATTEMPT))

    def pages(self, list_path: str, pages: list[Page]) -> Files:
        """Make the JSON of some pages, and then the list of them."""
        listed: PageList = {"pages": []}
        for page in pages:
            path = f"api/{page.path.removesuffix('.html')}.json"
            listed["pages"].append({"title": page.title, "path": page.path, "json": path, "section": page.section})
            yield _json_file(path, to_data(page))
        yield _json_file(list_path, listed)

    def page_list(self, pages: list[PageEntry]) -> Files:
        yield _json_file(paths.PAGES, {"pages": pages})


def _add_later_runs(since: SincePrevious, series: list[str], figures: RankedEval) -> None:
    """List the Runs that are newer than the one that stands for the current results, by why they do not."""
    later, matching = series[: series.index(since["b_run"])], {*figures["runs"], *figures["superseded"]}
    since["partial_runs"][:0] = [run_id for run_id in later if run_id in matching]
    since["undone_runs"] = [run_id for run_id in later if run_id not in matching]


def _brief_of_pair(pairs: Mapping[LabelPair, ComparedPair], pair: LabelPair, eval_name: str) -> BriefComparison:
    """Return what is said of B against A. Each pair is listed once, and that may be the other way round."""
    if pair in pairs:
        return pairs[pair]["by_eval"][eval_name]
    return reversed_comparison(pairs[LabelPair(pair.b, pair.a)]["by_eval"][eval_name])

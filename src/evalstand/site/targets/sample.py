"""The JSON of the Sample: each Experiment, the comparisons, and `current.json`, which joins them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial

from evalstand.base.sources import digest
from evalstand.record.slots import Slot
from evalstand.record.stored import StoredRun
from evalstand.report import paths
from evalstand.report.comparison import compare
from evalstand.report.pages.compare import what_changed
from evalstand.report.projections import Document
from evalstand.report.ranking import add_ranks, brief_of, labelled, pairs_to_compare
from evalstand.report.sample import Selection
from evalstand.report.scrubbing import scrubbed_comparison, scrubbed_summary
from evalstand.report.sides import Side
from evalstand.results.json_data import json_bytes
from evalstand.site.current import Chosen, experiment_document, filled, named_experiment, outline
from evalstand.site.sides import runs_side, selected_side
from evalstand.site.targets.runs import Files, RunTargets, joined, json_files


@dataclass(frozen=True)
class Subject:
    """What stands on one side of a comparison: a Run, or an Experiment's current results."""

    key: str
    digest: str  # of all that it is read from
    run_ids: list[str] = field(compare=False)
    side: Callable[[], Side] = field(compare=False)
    slots: Callable[[], Iterator[Slot]] = field(compare=False)


class SampleTargets:
    """`chosen` is the current Sample, or None when the Sample is the Runs themselves."""

    def __init__(self, runs: RunTargets, chosen: Chosen | None) -> None:
        self.runs, self._chosen, self._reader = runs, chosen, runs.reader
        self.experiments: list[Document] = []
        self.subjects: dict[str, Subject] = {}  # by the Experiment's label
        self.comparisons: dict[str, list[str]] = {}  # the Runs that each is of, by its key
        self.previous: dict[str, dict[str, str]] = {}  # the key of each Run's comparison, by Eval
        self.side = lru_cache(maxsize=3)(lambda subject: subject.side())
        self.comparison = lru_cache(maxsize=4)(lambda key: runs.builder.document(paths.comparison_json(key)))

    def build(self) -> None:
        self._compare_with_predecessors()
        found = self._named() if self._chosen is None else self._current(self._chosen)
        self.experiments = labelled([document for document, _, _ in found])
        self.subjects = {each["label"]: subject for each, (_, subject, _) in zip(self.experiments, found, strict=True)}
        # Named Runs are listed newest first, and the older of two is A.
        pairs = [pair[:: 1 if self._chosen else -1] for pair in pairs_to_compare(self.experiments)]
        keys = {(a["label"], b["label"]): self._compare(*(self.subjects[e["label"]] for e in (a, b))) for a, b in pairs}
        since = [
            key for each in self.experiments for run in each["runs"] for key in self.previous.get(run, {}).values()
        ]
        head = {"sample": self._chosen.sample if self._chosen else "named", "warnings": self._warnings()}
        inputs = {
            "its Experiments": joined(self.runs.made[path] for _, _, path in found),
            "their comparisons": self.of_comparisons([*keys.values(), *since]),
            "the warnings": digest(json_bytes(head)),
        }
        self.runs.target("sample: current", inputs, partial(self._current_files, head, keys))

    def of_comparisons(self, keys: list[str]) -> str:
        return joined(self.runs.made[paths.comparison_json(key)] for key in keys)

    def since_previous(self, run_id: str, eval_name: str) -> Document | None:
        if (key := self.previous.get(run_id, {}).get(eval_name)) is None:
            return None
        brief = brief_of(self.comparison(key), key, eval_name)
        return brief and brief | {"changed": what_changed(self.comparison(key))}

    def _compare_with_predecessors(self) -> None:
        """An Eval's predecessor is the newest earlier Run of the same Experiment and shard that has it."""
        newest: dict[tuple[str, str | None, str], StoredRun] = {}
        oldest_first = [run for run in reversed(self.runs.runs) if self.runs.is_published(run) and not _is_empty(run)]
        for run in sorted(oldest_first, key=lambda run: run.header.name):  # so that each is read once, for two pairs
            for each in run.header.evals:
                if earlier := newest.get((run.header.name, run.header.shard, each.name)):
                    key = self._compare(self._run_subject(earlier), self._run_subject(run))
                    self.previous.setdefault(run.id, {})[each.name] = key
                newest[run.header.name, run.header.shard, each.name] = run

    def _run_subject(self, run: StoredRun) -> Subject:
        side, slots = partial(runs_side, self._reader, [run]), partial(self._reader.all_slots, run)
        return Subject(run.id, self.runs.with_origins([run.id]), [run.id], side, slots)

    def _named(self) -> list[tuple[Document, Subject, str]]:
        return [
            (named_experiment(self.runs.summary(run.id)), self._run_subject(run), paths.run_json(run.id))
            for run in self.runs.runs
        ]

    def _current(self, chosen: Chosen) -> list[tuple[Document, Subject, str]]:
        found, pool = [], chosen.sample == "pooled"
        for name, selections in chosen.by_experiment().items():
            path = paths.experiment_json(name)
            inputs = {
                "the choice of Runs": digest(json_bytes([pool, outline(selections)])),
                "their Record files": self.runs.with_origins(p.run.id for each in selections for p in each.matching),
            }
            self.runs.target(f"sample: {name}", inputs, partial(self._experiment_files, path, selections, pool))
            fresh = [each for each in selections if not each.stale_because]
            side, slots = partial(selected_side, self._reader, fresh, pool=pool), partial(self._slots, fresh, pool)
            document = self.runs.builder.document(path)
            subject = Subject(paths.key_of(name), joined(inputs.values()), document["runs"], side, slots)
            found.append((document, subject, path))
        return found

    def _slots(self, selections: list[Selection], pool: bool) -> Iterator[Slot]:
        return (slot for each in selections for slot, _ in filled(self._reader, each, pool=pool))

    def _warnings(self) -> list[str]:
        if self._chosen:
            return self._chosen.warnings
        return [
            f"{run.id} was cancelled before it finished." for run in self.runs.runs if not self.runs.is_published(run)
        ]

    def _compare(self, a: Subject, b: Subject) -> str:
        def make() -> Files:
            comparison = compare(self.side(a), self.side(b))
            comparison = scrubbed_comparison(comparison) if self.runs.scores_only else comparison
            return json_files((paths.comparison_json(key), comparison))

        if (key := paths.comparison_key(a.key, b.key)) not in self.comparisons:
            self.runs.target(f"sample: compare {key}", {"A": a.digest, "B": b.digest}, make)
            self.comparisons[key] = a.run_ids + b.run_ids
        return key

    def _experiment_files(self, path: str, selections: list[Selection], pool: bool) -> Files:
        document = experiment_document(self._reader, selections, self.runs.summary, pool=pool)
        return json_files((path, scrubbed_summary(document) if self.runs.scores_only else document))

    def _current_files(self, head: Document, keys: dict[tuple[str, str], str]) -> Files:
        def against(leader: Document, other: Document, eval_name: str) -> Document | None:
            is_reversed = (leader["label"], other["label"]) not in keys
            key = keys[(other["label"], leader["label"]) if is_reversed else (leader["label"], other["label"])]
            return brief_of(self.comparison(key), key, eval_name, is_reversed=is_reversed)

        experiments = []
        for each in self.experiments:
            by_eval = {
                name: figures | {"since_previous": self.since_previous(figures["runs"][0], name)}
                for name, figures in each["by_eval"].items()
            }
            kept = {name: value for name, value in each.items() if name not in ("members", "shards", "shard_starts")}
            experiments.append(kept | {"by_eval": by_eval})
        add_ranks(experiments, against)
        comparisons = []
        for (a, b), key in keys.items():
            by_eval = {name: brief_of(self.comparison(key), key, name) for name in self.comparison(key)["by_eval"]}
            comparisons.append({"a": a, "b": b, "by_eval": by_eval})
        return json_files((paths.CURRENT, head | {"experiments": experiments, "comparisons": comparisons}))


def _is_empty(run: StoredRun) -> bool:
    unfilled = sum(stop - start for start, stop in run.seal.unfilled) if run.seal else 0
    return unfilled == sum(each.expected for each in run.header.evals)

"""The JSON of each Run and each Batch, and the history."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import TypeAlias

from evalstand.base.sources import digest
from evalstand.record.slots import SlotReader
from evalstand.record.stored import StoredRun
from evalstand.report import paths, projections
from evalstand.report.blocks import ReportExecution
from evalstand.report.projections import Document
from evalstand.report.scrubbing import scrubbed_result, scrubbed_summary
from evalstand.report.spread import Spread
from evalstand.report.tallies import Tallies
from evalstand.results.json_data import json_bytes
from evalstand.site import resources
from evalstand.site.builder import Builder, content_named
from evalstand.site.digests import Digests
from evalstand.site.reading import Site
from evalstand.site.rendering import render_documents
from evalstand.site.summaries import shards_of, summary_of

Files: TypeAlias = Iterator[tuple[str, bytes]]

_ONLY_IN_A_RUNS_OWN_FILE = ("shards", "shard_starts", "slices", "distributions", "error_causes", "error_cause_count")


def joined(digests: Iterable[str]) -> str:
    return digest(" ".join(digests).encode())


def json_files(*documents: tuple[str, Document]) -> Files:
    return render_documents(ReportExecution(documents))


class RunTargets:
    def __init__(
        self, builder: Builder, reader: SlotReader, digests: Digests, runs: list[StoredRun], *, scores_only: bool
    ) -> None:
        self.builder, self.reader, self.runs, self.scores_only = builder, reader, runs, scores_only
        self.made: dict[str, str] = {}  # the digest of each JSON file
        self.shards: dict[str, list[str]] = {}
        self.stored = cache(self._stored_digest)
        self.site = Site(builder.out, builder.document)
        self.summary = self.site.summary
        self._digests = digests
        self._common = {"evalstand": resources.code_digest()} | ({"--scores-only": "on"} if scores_only else {})

    def build(self) -> None:
        batches: dict[str, list[str]] = {}
        for run in self.runs:
            inputs = {"its Record files": self.stored(run.id), "its Batch's status": str(self.is_published(run))}
            inputs["the Runs that it refers to"] = joined(map(self.stored, run.seal.origins if run.seal else ()))
            self.shards[run.id] = list(self.target(f"runs: {run.id}", inputs, partial(self._run_files, run)))[:-1]
            batches.setdefault(run.header.batch_id, run.header.siblings)
        for batch_id, siblings in batches.items():
            members = [run_id for run_id in siblings if run_id in self.shards]
            self.target(f"runs: {batch_id}", {"its Runs": self.of_runs(members)}, partial(self._batch_files, members))
        history = [run.id for run in self.runs if self.is_published(run)]
        self.target("runs: history", {"the Runs": self.of_runs(history)}, partial(self._history_files, history))

    def target(
        self, name: str, inputs: dict[str, str], make: Callable[[], Iterable[tuple[str, bytes]]]
    ) -> dict[str, str]:
        inputs |= self._common
        outputs = self.builder.target(name, inputs, make)
        self.made |= outputs
        return outputs

    def is_published(self, run: StoredRun) -> bool:
        return self.reader.catalog.is_published(run)

    def of_runs(self, run_ids: Iterable[str]) -> str:
        return joined(self.made[paths.run_json(run_id)] for run_id in run_ids)

    def with_origins(self, run_ids: Iterable[str]) -> str:
        """A digest of the Record files of some Runs, and of those that they refer to."""
        seals = {run_id: self.reader.catalog.sealed[run_id].seal for run_id in run_ids}
        origins = {origin for seal in seals.values() if seal for origin in seal.origins}
        return joined(map(self.stored, sorted(origins.union(seals))))

    def file_digest(self, run: StoredRun, name: str) -> str:
        return self._digests.of(f"{run.folder}{os.sep}{name}")

    def _stored_digest(self, run_id: str) -> str:
        """Of the bytes and not of the seal, so that a rebuild notices damage."""
        if (run := self.reader.catalog.sealed.get(run_id)) is None or run.seal is None:
            return "gone"
        return joined(self.file_digest(run, name) for name in ("header", "complete", *run.seal.segments))

    def _summaries(self, run_ids: Iterable[str]) -> list[Document]:
        summaries = map(self.summary, run_ids)
        return [{name: v for name, v in each.items() if name not in _ONLY_IN_A_RUNS_OWN_FILE} for each in summaries]

    def _run_files(self, run: StoredRun) -> Files:
        tallies = Tallies(run.header.evals, with_slices=not self.scores_only)
        spread, shards, starts = Spread(tallies.by_eval), [], [0]
        for number, shard in enumerate(shards_of(self.reader, run, tallies), 1):
            if self.scores_only:
                shard["results"] = [*map(scrubbed_result, shard["results"])]
            for result in shard["results"]:
                spread.add(result)
            path, data = content_named(f"api/runs/{run.id}/results-{number}", ".json", json_bytes(shard))
            shards.append(path)
            starts.append(starts[-1] + len(shard["results"]) + len(shard["missing"]))
            yield path, data
        summary = summary_of(self.reader, run, tallies) | {"slices": tallies.slices()} | spread.figures()
        summary = scrubbed_summary(summary) if self.scores_only else summary
        yield from json_files((paths.run_json(run.id), summary | {"shards": shards, "shard_starts": starts[:-1]}))

    def _batch_files(self, run_ids: list[str]) -> Files:
        batch = projections.batch_document(self._summaries(run_ids))
        return json_files((paths.batch_json(batch["id"]), batch))

    def _history_files(self, run_ids: list[str]) -> Files:
        runs = self._summaries(run_ids)
        return json_files(
            (paths.RUNS, projections.runs_document(runs)),
            ("api/evals.json", projections.evals_document(runs)),
            ("api/health.json", projections.health_document(runs)),
        )

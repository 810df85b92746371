"""Read a built site's JSON, which is all that `show`, `history` and `view` know of the results."""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.base.files import shown
from evalstand.record.names import RunListing, RunNotFound, resolve_run
from evalstand.report import paths
from evalstand.report.blocks import Page, from_data
from evalstand.results.attempts import in_order
from evalstand.results.documents import (
    Comparison,
    PageEntry,
    PageList,
    ResultShard,
    RunDetails,
    RunFile,
    RunList,
    SampleSummary,
    SlotResult,
    narrowed,
)
from evalstand.results.json_data import json_bytes


class Site:
    """The documents of the site in a folder."""

    def __init__(self, folder: Path, read: Callable[[str], Any] | None = None) -> None:
        """A build that is under way gives its own way to `read` a document, since some are not in the folder yet."""
        self._folder = folder
        self.document: Callable[[str], Any] = read or self._read_document
        self.summary: Callable[[str], RunFile] = lru_cache(maxsize=16)(self._read_summary)  # by the Run's id
        self.shard: Callable[[str], list[SlotResult]] = lru_cache(maxsize=4)(self._read_slots)  # by its path

    def _read_document(self, path: str) -> Any:
        return json.loads((self._folder / path).read_bytes())

    def _read_summary(self, run_id: str) -> RunFile:
        summary: RunFile = self.document(paths.run_json(run_id))
        return summary

    def _read_slots(self, path: str) -> list[SlotResult]:
        return in_order(self.document(path))

    def current(self) -> SampleSummary:
        current: SampleSummary = self.document(paths.CURRENT)
        return current

    def history(self) -> RunList:
        history: RunList = self.document(paths.RUNS)
        return history

    def comparison(self, key: str) -> Comparison:
        comparison: Comparison = self.document(paths.comparison_json(key))
        return comparison

    def run(self, run_id: str) -> tuple[RunDetails, Iterator[ResultShard]]:
        """Return a Run's summary and its shards, each of which is read when it is reached."""
        summary = self._read_summary(run_id)
        return narrowed(summary, RunDetails), map(self.document, summary["shards"])

    def slot(self, run_id: str, ordinal: int) -> SlotResult:
        """Return what is at one place in a Run."""
        run = self.summary(run_id)
        number = bisect_right(run["shard_starts"], ordinal) - 1
        return self.shard(run["shards"][number])[ordinal - run["shard_starts"][number]].copy()

    def own_pages(self) -> list[PageEntry]:
        """Return the custom pages and notes, if the site has been built that far."""
        if not (self._folder / paths.PAGES).is_file():
            return []
        listed: PageList = self.document(paths.PAGES)
        return listed["pages"]

    def page(self, path: str) -> Page:
        """Return a custom page or a note, by the path of its JSON."""
        page: Page = from_data(self.document(path))
        return page

    def find(self, name: str, experiment: str | None = None) -> str:
        """Return a Run's id by a unique prefix of it, `latest` or `previous`, where there is no Record to ask."""
        published = [
            RunListing(id=run["id"], experiment=run["name"], batch_id=run["batch_id"], shard=run["shard"])
            for run in self.history()["runs"]
        ]
        run_ids = sorted(path.stem for path in self._folder.glob("api/runs/*.json"))
        try:
            return resolve_run(name, experiment, published, run_ids)
        except RunNotFound:
            whose = f" of {experiment!r}" if experiment else ""
            raise UsageError(f"The report in {shown(self._folder)} has no Run {name!r}{whose}.") from None

    def find_attempt(self, locator: str, run_id: str) -> int:
        """Return an Attempt's ordinal in the Run that executed it."""
        wanted = f"@{run_id.removeprefix('run-')}.{locator.partition('.')[2]}"
        _, shards = self.run(run_id)
        for shard in shards:
            for result in shard["results"]:
                if result["locator"] == wanted:
                    return result["ordinal"]
        raise UsageError(f"{run_id} executed no Attempt {wanted}. List them with: evalstand show {run_id}")


def run_of(locator: str) -> str:
    """Return the part of a locator that names a Run."""
    run_name, dot, _ = locator[1:].partition(".")
    if not dot or not run_name:
        raise UsageError(
            f"{locator!r} does not name an Attempt. One reads like @3f2a9c1b77de.17, and `show RUN` lists them."
        )
    return run_name


def whole_run(summary: RunDetails, shards: Iterable[ResultShard]) -> Iterator[bytes]:
    """Yield the JSON of a Run with all its results, a shard at a time, so that it is never in memory whole."""
    yield json_bytes(summary).removesuffix(b"}") + b',"results":['
    missing: list[bytes] = []
    separator = b""
    for shard in shards:
        if shard["missing"]:
            missing.append(_json_items(shard["missing"]))
        if shard["results"]:
            yield separator + _json_items(shard["results"])
            separator = b","
    yield b'],"missing":[%s]}' % b",".join(missing)


def _json_items(items: object) -> bytes:
    """Return the JSON of a list without its brackets."""
    return json_bytes(items)[1:-1]

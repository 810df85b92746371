"""Reading a built site's JSON: all that `show`, `history` and `view` know."""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.base.files import shown
from evalstand.record.names import RunListing, RunNotFound, resolve_run
from evalstand.report.blocks import Page
from evalstand.report.cases import in_order
from evalstand.report.paths import PAGES, RUNS, run_json
from evalstand.results.json_data import json_bytes


class Site:
    def __init__(self, folder: Path, read: Callable[[str], Any] | None = None) -> None:
        """A build that is under way gives its own way to `read` a document, since some are not in the folder yet."""
        self._folder = folder
        self.document: Callable[[str], Any] = read or (lambda path: json.loads((folder / path).read_bytes()))
        self.summary = lru_cache(maxsize=16)(lambda run_id: self.document(run_json(run_id)))
        self.shard = lru_cache(maxsize=4)(lambda path: in_order(self.document(path)))

    def run(self, run_id: str) -> tuple[Any, Iterator[Any]]:
        """A Run's summary, and its shards, each read when it is reached."""
        summary = self.document(run_json(run_id))
        del summary["shard_starts"]
        return summary, map(self.document, summary.pop("shards"))

    def slot(self, run_id: str, ordinal: int) -> Any:
        run = self.summary(run_id)
        number = bisect_right(run["shard_starts"], ordinal) - 1
        return dict(self.shard(run["shards"][number])[ordinal - run["shard_starts"][number]])

    def own_pages(self) -> list[Any]:
        """The custom pages and notes, if the site has been built that far."""
        return list(self.document(PAGES)["pages"]) if (self._folder / PAGES).is_file() else []

    def page(self, path: str) -> Page:
        from evalstand.report.blocks import from_data

        page: Page = from_data(self.document(path))
        return page

    def find(self, name: str, experiment: str | None = None) -> str:
        """A Run's id by a unique prefix of it, `latest` or `previous`, where there is no Record to ask."""
        published = [
            RunListing(id=run["id"], experiment=run["name"], batch_id=run["batch_id"], shard=run["shard"])
            for run in self.document(RUNS)["runs"]
        ]
        run_ids = sorted(path.stem for path in self._folder.glob("api/runs/*.json"))
        try:
            return resolve_run(name, experiment, published, run_ids)
        except RunNotFound:
            whose = f" of {experiment!r}" if experiment else ""
            raise UsageError(f"The report in {shown(self._folder)} has no Run {name!r}{whose}.") from None

    def find_attempt(self, locator: str, run_id: str) -> int:
        """Its place among the slots of the Run that executed it."""
        wanted = f"@{run_id.removeprefix('run-')}.{locator.partition('.')[2]}"
        results = (each for shard in self.run(run_id)[1] for each in shard["results"])
        if (found := next((each for each in results if each["locator"] == wanted), None)) is None:
            raise UsageError(f"{run_id} executed no Attempt {wanted}. List them with: evalstand show {run_id}")
        return int(found["ordinal"])


def run_of(locator: str) -> str:
    """The part of a locator that names a Run."""
    run_name, dot, _ = locator[1:].partition(".")
    if not dot or not run_name:
        raise UsageError(
            f"{locator!r} does not name an Attempt. One reads like @3f2a9c1b77de.17, and `show RUN` lists them."
        )
    return run_name


def whole_run(summary: Any, shards: Iterable[Any]) -> Iterator[bytes]:
    """The JSON of a Run with all its results, a shard at a time, so that a large one is never in memory whole."""
    yield json_bytes(summary)[:-1] + b',"results":['
    missing, comma = [], b""
    for shard in shards:
        missing += [json_bytes(shard["missing"])[1:-1]] * bool(shard["missing"])
        if shard["results"]:
            yield comma + json_bytes(shard["results"])[1:-1]
            comma = b","
    yield b'],"missing":[%s]}' % b",".join(missing)

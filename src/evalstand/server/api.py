"""The `/api` routes, answered from the site's JSON. `/api/live` is in live.py."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress

from tornado.iostream import StreamClosedError

from evalstand.report import paths
from evalstand.results.documents import AttemptResult, BatchSummary, ResultShard, RunDetails, RunList
from evalstand.results.summaries import run_list
from evalstand.server.guards import Guarded, Refusal, Routes
from evalstand.site.reading import Site, whole_run

_ID = r"([\w-]+)"  # matched before it is unescaped, so it can hold no % that would become a path


class _ApiRoute(Guarded):
    """What the routes share: the site, and the reading of arguments."""

    async def site(self) -> Site:
        """Return the site once any build that is due has ended, so that a Run is there when its command returns."""
        await self.rebuilder.settled()
        return Site(self.rebuilder.folder, record=self.rebuilder.project.record)

    async def run(self, run_id: str) -> tuple[RunDetails, Iterator[ResultShard]]:
        """Return a Run's summary and its shards, or answer 404."""
        site = await self.site()
        try:
            return site.run(run_id)
        except (OSError, ValueError):
            raise Refusal(404, f"There is no Run {run_id!r}.") from None

    def number(self, name: str, *, default: int, least: int, most: int) -> int:
        """Return a query argument as a whole number, or answer 422."""
        text = self.get_query_argument(name, str(default))
        is_number = text.isascii() and text.isdecimal() and len(text) < 10
        if not is_number or not least <= int(text) <= most:
            raise Refusal(422, f"{name} must be a whole number from {least} to {most:,}, not {text!r}.")
        return int(text)

    def name(self, argument: str) -> str | None:
        """Return a query argument exactly as it was given, or None if it is absent or empty."""
        return self.get_query_argument(argument, None, strip=False) or None


class _DocumentRoute(_ApiRoute):
    """A document of the site, as it is."""

    async def get(self, name: str) -> None:
        site = await self.site()
        self.send(site.document(f"api/{name}.json"))


class _RunListRoute(_ApiRoute):
    """The history, narrowed by `name` and `limit`."""

    async def get(self) -> None:
        limit = self.number("limit", default=50, least=1, most=500)
        site = await self.site()
        history: RunList = site.document(paths.RUNS)
        self.send(run_list(history["runs"], self.name("name"), limit))


class _BatchRoute(_ApiRoute):
    """The Runs that one command made."""

    async def get(self, batch_id: str) -> None:
        site = await self.site()
        try:
            batch: BatchSummary = site.document(paths.batch_json(batch_id))
        except (OSError, ValueError):
            raise Refusal(404, f"There is no Batch {batch_id!r}.") from None
        self.send(batch)


class _RunRoute(_ApiRoute):
    """A Run with all its results, sent a shard at a time."""

    async def get(self, run_id: str) -> None:
        summary, shards = await self.run(run_id)
        self.set_header("Content-Type", "application/json")
        with suppress(StreamClosedError):
            for part in whole_run(summary, shards):
                self.write(part)
                await self.flush()


class _ResultRoute(_ApiRoute):
    """One result of a Run, by its case, and by `repeat` and `eval`."""

    async def get(self, run_id: str, case_id: str) -> None:
        repeat = self.number("repeat", default=0, least=0, most=10**6)
        _, shards = await self.run(run_id)
        found = await asyncio.to_thread(_results_of_case, shards, case_id, repeat, self.name("eval"))
        if not found:
            raise Refusal(404, f"{run_id} has no result for case {case_id!r} at repeat {repeat}.")
        if len(found) > 1:
            evals = ", ".join(repr(result["eval"]) for result in found)
            raise Refusal(422, f"Case {case_id!r} is in several Evals: {evals}. Choose one with ?eval=.")
        self.send(found[0])


def _results_of_case(
    shards: Iterable[ResultShard], case_id: str, repeat: int, eval_name: str | None
) -> list[AttemptResult]:
    """Return a case's result in one Eval, or with no `eval_name`, in each that has it."""
    return [
        result
        for shard in shards
        for result in shard["results"]
        if result["case_id"] == case_id and result["repeat_index"] == repeat and eval_name in (None, result["eval"])
    ]


ROUTES: Routes = [
    ("/api/(health|evals|current)", _DocumentRoute),
    ("/api/runs", _RunListRoute),
    (f"/api/runs/{_ID}", _RunRoute),
    (f"/api/runs/{_ID}/results/(.+)", _ResultRoute),
    (f"/api/batches/{_ID}", _BatchRoute),
]

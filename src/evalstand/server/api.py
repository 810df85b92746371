"""The `/api` routes, answered from the site's JSON."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tornado.iostream import StreamClosedError

from evalstand.report import paths
from evalstand.results.summaries import run_list
from evalstand.server.guards import Guarded, Refusal
from evalstand.site.reading import Site, whole_run

_ID = r"([\w-]+)"  # matched before it is unescaped, so it can hold no % that would become a path


class _Route(Guarded):
    async def site(self) -> Site:
        """Once any rebuild that is due has ended, so that a Run is there as soon as its command has returned."""
        await self.settings["rebuilder"].settled()
        return Site(self.settings["rebuilder"].folder)

    async def run(self, run_id: str) -> tuple[Any, Iterator[Any]]:
        site = await self.site()
        try:
            return site.run(run_id)
        except (OSError, ValueError):
            raise Refusal(404, f"There is no Run {run_id!r}.") from None

    def number(self, name: str, default: int, least: int, most: int) -> int:
        text = self.get_query_argument(name, str(default))
        if not (text.isascii() and text.isdecimal() and len(text) < 10 and least <= int(text) <= most):
            raise Refusal(422, f"{name} must be a whole number from {least} to {most:,}, not {text!r}.")
        return int(text)


class _Document(_Route):
    async def get(self, name: str) -> None:
        self.send((await self.site()).document(f"api/{name}.json"))


class _Runs(_Route):
    async def get(self) -> None:
        limit, name = self.number("limit", 50, 1, 500), self.get_query_argument("name", None, strip=False)
        self.send(run_list((await self.site()).document(paths.RUNS)["runs"], name or None, limit))


class _Batch(_Route):
    async def get(self, batch_id: str) -> None:
        site = await self.site()
        try:
            self.send(site.document(paths.batch_json(batch_id)))
        except (OSError, ValueError):
            raise Refusal(404, f"There is no Batch {batch_id!r}.") from None


class _Run(_Route):
    async def get(self, run_id: str) -> None:
        parts = whole_run(*await self.run(run_id))
        self.set_header("Content-Type", "application/json")
        with suppress(StreamClosedError):
            for part in parts:
                self.write(part)
                await self.flush()


class _Result(_Route):
    async def get(self, run_id: str, case_id: str) -> None:
        wanted = {"case_id": case_id, "repeat_index": self.number("repeat", 0, 0, 10**6)}
        if name := self.get_query_argument("eval", None, strip=False):
            wanted["eval"] = name
        _, shards = await self.run(run_id)
        results = (each for shard in shards for each in shard["results"])
        found = await asyncio.to_thread(list, (each for each in results if wanted.items() <= each.items()))
        if not found:
            raise Refusal(404, f"{run_id} has no result for case {case_id!r} at repeat {wanted['repeat_index']}.")
        if len(found) > 1:
            evals = ", ".join(repr(each["eval"]) for each in found)
            raise Refusal(422, f"Case {case_id!r} is in several Evals: {evals}. Choose one with ?eval=.")
        self.send(found[0])


ROUTES: list[tuple[str, Any]] = [
    ("/api/(health|evals|current)", _Document),
    ("/api/runs", _Runs),
    (f"/api/runs/{_ID}", _Run),
    (f"/api/runs/{_ID}/results/(.+)", _Result),
    (f"/api/batches/{_ID}", _Batch),
]

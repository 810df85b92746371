"""An Attempt with a sandbox or fixtures: they are entered before its task, and left however it ends."""

import asyncio
import time
from contextlib import AsyncExitStack
from typing import Any

from evalstand.authoring.blocking import in_private
from evalstand.authoring.context import Context
from evalstand.authoring.evidence import masked
from evalstand.authoring.fixtures import enter, is_context_manager, takes_ctx
from evalstand.authoring.scope import current_scope
from evalstand.models import Case, Score
from evalstand.runner.attempt import Execution
from evalstand.runner.stage import Stage
from evalstand.runner.user_code import Failure, failure_of
from evalstand.sandboxes.watched import WatchedSandbox

_GRACE_SECONDS = 1.0  # for a cancelled task to stop its commands


class Equipped(Execution):
    """One asyncio task holds the equipment and another performs, so that a task that never stops holds nothing."""

    __slots__ = ("_ctx", "_ended", "_ending", "_is_cancelled", "_unready")

    def __init__(self, stage: Stage, slot: int, case: Case, repeat: int) -> None:
        super().__init__(stage, slot, case, repeat)
        self._ctx = super()._context()
        self._ended = asyncio.Event()
        self._ending: tuple[Any, Failure | None, list[Score]] | None = None
        self._unready: Failure | None = None
        self._is_cancelled = False

    async def run(self) -> None:
        holder, sandbox, fixtures = self.task, AsyncExitStack(), dict[str, AsyncExitStack]()
        self._stage.holders.add(holder)
        holder.add_done_callback(self._stage.holders.discard)
        current_scope.set(self._scope)
        try:
            await self._equip(sandbox, fixtures)
            if not self._is_cancelled:
                await self._attend()
        finally:
            for name, stack in reversed(fixtures.items()):
                await self._leave(stack, f"the fixture {name!r}", self._stage.timeout)
            await self._leave(sandbox, "the sandbox", None)
        if self._ending and not self._is_cancelled:
            super()._finish(*self._ending)

    def cancel(self) -> None:
        self._is_cancelled = True
        self._ended.set()
        super().cancel()

    async def _equip(self, sandbox: AsyncExitStack, fixtures: dict[str, AsyncExitStack]) -> None:
        stage, ctx, began, step = self._stage, self._ctx, time.perf_counter(), "the sandbox"
        limit = asyncio.timeout(None)
        try:
            if stage.experiment.sandbox is not None:
                box = await enter(sandbox, stage.experiment.sandbox(self._case), "sandbox=")
                watched = ctx._sandbox = WatchedSandbox(box, ctx._evidence)
                files = stage.files.get(self._case.id)
                await watched._changes.begin(await files.copy_into(box) if files else None)
            for name, given in stage.declared.fixtures.managers.items():
                step = f"the fixture {name!r}"
                async with (limit := asyncio.timeout(stage.timeout)):
                    if not is_context_manager(given):
                        given = given(ctx=ctx) if takes_ctx(given) else given()
                    ctx._fixtures[name] = await enter(fixtures.setdefault(name, AsyncExitStack()), given, "It")
            if ctx._sandbox and ctx._fixtures:
                await ctx._sandbox._changes.begin()
        except BaseException as error:
            message, frames = failure_of(error, stage.project)
            message = f"TimeoutError: not ready within {stage.timeout:g} s" if limit.expired() else message
            self._unready = Failure(f"{message} (while setting up {step})", frames)
            self.latency_ms = round((time.perf_counter() - began) * 1000, 3)

    async def _attend(self) -> None:
        performer = self.task = asyncio.create_task(super().run())
        performer.add_done_callback(lambda _: self._ended.set())
        await self._ended.wait()
        if not performer.done():
            await asyncio.wait([performer], timeout=_GRACE_SECONDS)
        if performer.done() and not performer.cancelled():
            performer.result()  # a fault of ours
        if self._ctx._sandbox and not self._is_cancelled and await self._last_look():
            try:
                self._ctx._evidence.diff = await in_private(self._ctx._sandbox._changes.diff, masked)
            except OSError as error:  # a fixture's file has gone
                self._warn("Making the diff", error)

    async def _perform(self, ctx: Context | None) -> tuple[Any, Failure | None]:
        if self._unready:
            return None, self._unready
        outcome = await super()._perform(ctx)
        if not self.is_over:
            await self._last_look()  # before a scorer writes its tests
        return outcome

    async def _last_look(self) -> bool:
        try:
            if self._ctx._sandbox:
                await self._ctx._sandbox._changes.end()
        except Exception as error:
            self._warn("Listing the sandbox's files", error)
            return False
        return True

    async def _leave(self, stack: AsyncExitStack, what: str, seconds: float | None) -> None:
        """With no exception thrown in, so that what follows a fixture's `yield` runs even without a `finally`."""
        try:
            async with asyncio.timeout(seconds):
                await stack.aclose()
        except (Exception, SystemExit) as error:
            self._warn(f"Leaving {what}", error)

    def _warn(self, doing: str, error: BaseException) -> None:
        message, frames = failure_of(error, self._stage.project)
        place = f" ({frames[-1].split()[0]})" if frames else ""
        if self._scope.policy:
            self._scope.policy.warn(f"{doing} in {self._stage.declared.name} raised {message}{place}.")

    def _context(self) -> Context:
        return self._ctx

    def _finish(self, output: Any, failure: Failure | None, scores: list[Score]) -> None:
        self.is_over, self._ending = True, (output, failure, scores)
        self._ended.set()

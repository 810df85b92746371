"""What all the Attempts of one Eval in one Run share."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from evalstand.authoring.blocking import is_async
from evalstand.authoring.evals import Eval
from evalstand.authoring.experiments import Experiment
from evalstand.authoring.scoring import is_built_in
from evalstand.base.project import Project
from evalstand.runner.threads import Threads

if TYPE_CHECKING:
    from evalstand.runner.attempt import Execution
    from evalstand.runner.files import Files


@dataclass
class Stage:
    declared: Eval
    experiment: Experiment
    timeout: float | None
    project: Project
    threads: Threads
    pack: Callable[[int, str, Any], bytes]
    on_finished: Callable[["Execution"], None]
    files: Mapping[str, "Files"]  # by case id, for the cases that have any
    task_is_async: bool = field(init=False)
    wants_context: bool = field(init=False)
    on_loop: set[int] = field(init=False)  # the scorers that need no thread, by position
    holders: set["asyncio.Task[Any]"] = field(default_factory=set)  # each has a sandbox or fixtures to leave
    used_model: bool = False  # the Experiment's model was read from ctx, or seen in a trace
    used_agent: bool = False

    @property
    def scorer_names(self) -> list[str]:
        return distinct_names([scorer.name for scorer in self.declared.scorers])

    @property
    def is_equipped(self) -> bool:
        """Whether something must be entered for each Attempt, and left after it."""
        return bool(self.declared.fixtures.managers) or (self.wants_context and self.experiment.sandbox is not None)

    def note_model_used(self) -> None:
        self.used_model = True

    def __post_init__(self) -> None:
        scorers = self.declared.scorers
        self.task_is_async = is_async(self.declared.task)
        self.wants_context = self.declared.task_takes_ctx or any(each.takes_ctx for each in scorers)
        self.on_loop = {at for at, each in enumerate(scorers) if is_built_in(each.function) or is_async(each.function)}


def distinct_names(names: list[str]) -> list[str]:
    return [f"{name}#{n + 1}" if (n := names[:at].count(name)) else name for at, name in enumerate(names)]

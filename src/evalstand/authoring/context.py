"""`Context`: the conditions of the Attempt in progress, and what its task and scorers can do with it.

Every run imports this module, and one Context is made for each Attempt that wants it. So the modules behind `send`,
`check` and `attach` are imported, and their objects made, only on first use.
"""

import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from evalstand.authoring.scope import Scope
from evalstand.base import options
from evalstand.base.errors import UsageError, choices
from evalstand.models import Case

if TYPE_CHECKING:
    from evalstand.authoring.conversation import Conversation, Turn
    from evalstand.authoring.evidence import Evidence
    from evalstand.authoring.sandbox import RecordingSandbox
    from evalstand.record.payloads import ActivityPayload


class _FixtureValues(dict[str, Any]):
    """The type of `ctx.fixtures`: a dict that answers a wrong name with the right ones."""

    def __missing__(self, name: str) -> Any:
        raise UsageError(f"evaluate(fixtures=) has no context manager {name!r}. {choices(str(name), self, 'names')}")


class Context:
    """The Attempt in progress. It is given to a task, a scorer, a tool or a fixture that has a parameter named `ctx`.

    Members with an underscore are hidden from users, and are for the runner. It sets `_sandbox` and fills `_fixtures`
    before the task starts.
    """

    __slots__ = (
        "_agent",
        "_conversation",
        "_fixtures",
        "_model",
        "_on_model_read",
        "_sandbox",
        "_scope",
        "case",
        "params",
        "repeat",
    )

    def __init__(
        self,
        model: str | None,
        params: dict[str, Any],
        case: Case,
        repeat: int = 0,
        *,
        _on_model_read: Callable[[], None] | None = None,
        _agent: Callable[..., Any] | None = None,
        _scope: Scope | None = None,
    ) -> None:
        self.params = params
        self.case = case
        self.repeat = repeat  # counts from 0
        self._model = model
        self._on_model_read = _on_model_read  # lets the runner warn of an Experiment whose model nothing used
        self._agent = _agent
        self._scope = _scope or Scope(repeat)  # a user may make a Context to test a task on its own
        self._conversation: Conversation | None = None
        self._sandbox: RecordingSandbox | None = None
        self._fixtures = _FixtureValues()

    @property
    def model(self) -> str | None:
        """The Experiment's model."""
        if self._on_model_read:
            self._on_model_read()
        return self._model

    @property
    def sandbox(self) -> "RecordingSandbox":
        """This Attempt's own sandbox."""
        if self._sandbox is None:
            raise UsageError(
                "ctx.sandbox needs a sandbox, and this Experiment has none. "
                "Declare one with experiment(name=..., sandbox=sandboxes.bubblewrap())."
            )
        return self._sandbox

    @property
    def model_env(self) -> dict[str, str]:
        """The variables that lead a child process's calls to OpenAI and Anthropic through this Attempt.

        They hold an address on loopback, and in place of each key a token that ends with the Attempt.
        """
        policy = self._scope.policy
        if policy is None or policy.model_env is None:
            raise UsageError("ctx.model_env exists only during a Run, and this Context was made outside one.")
        return policy.model_env(self._scope)

    @property
    def fixtures(self) -> Mapping[str, Any]:
        """What each context manager of `evaluate(fixtures=)` gave for this Attempt, by name."""
        return self._fixtures

    @property
    def conversation(self) -> "Conversation":
        """What has been sent to the agent in this Attempt, and its Turns."""
        if self._conversation is None:
            from evalstand.authoring.conversation import Conversation

            self._conversation = Conversation(self, self._scope)
        return self._conversation

    async def send(self, message: Any) -> "Turn":
        """Give the Experiment's agent the next message of this Attempt's conversation, and wait for its Turn."""
        if self._agent is None:
            raise UsageError(
                "ctx.send needs an agent, and this Experiment has none. "
                "Declare one with experiment(name=..., agent=agents.chat(), model=...)."
            )
        changes = self._sandbox._changes if self._sandbox else None
        return await self.conversation._send(self._agent, message, changes)

    def check(self, condition: Any, name: str, gate: bool = True) -> bool:
        """Record a Score and go on. Return whether the condition held in full.

        With `gate=False` the Score has a value and no verdict.
        """
        from evalstand.authoring.checks import make_check

        name = options.text(name, "The name of a check, its second argument,")
        gate = options.switch(gate, "gate")
        score = make_check(self._scope, sys._getframe(1), condition, name, gate)
        self._scope.checks += (score,)
        return score.value == 1 if score.passed is None else score.passed

    def attach(self, name: str, data: Any, media_type: str | None = None) -> None:
        """Keep a file with this Attempt: bytes, text, a `Path` to read, or data to write as JSON."""
        self._evidence.attach(name, data, media_type)

    @property
    def _evidence(self) -> "Evidence":
        return self._scope.open_evidence()

    def _restore(self, stored: "ActivityPayload") -> None:
        """Bring back the task's recorded evidence and conversation, for scorers that are run again."""
        self._evidence.restore(stored)
        self.conversation._restore([exchange.payload() for exchange in self._evidence.exchanges])

    def __repr__(self) -> str:
        return f"Context(model={self._model!r}, params={self.params!r}, case={self.case.id!r}, repeat={self.repeat})"

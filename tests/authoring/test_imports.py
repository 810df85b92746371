"""What a Context costs at start-up, and that the names in `agents`, `sandboxes` and `tracing` are the ones it uses."""

import asyncio
import subprocess
import sys

from evalstand import Case, Context, agents

ON_FIRST_USE = ("checks", "conversation", "diffs", "evidence", "sandbox", "tool_calls", "unseen")


def test_declaring_and_making_a_context_load_nothing_of_agents_checks_or_sandboxes():
    code = (
        "import sys; from evalstand import Case, Context, evaluate, experiment, trace;"
        "Context(None, {}, Case('a', 1)); print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "evalstand.authoring.context" in loaded
    assert not loaded & {f"evalstand.authoring.{name}" for name in ON_FIRST_USE}
    assert not loaded & {"evalstand.agents", "evalstand.sandboxes"}


def test_a_context_gives_the_classes_that_agents_exports():
    def agent(message, conversation):
        return agents.Turn("done", tool_calls=[{"name": "look"}])

    ctx = Context(None, {}, Case("a", 1), _agent=agent)
    turn = asyncio.run(ctx.send("hello"))
    assert type(ctx.conversation) is agents.Conversation
    assert ctx.conversation.turns == [turn]
    assert turn.tool_calls == [agents.ToolCall("look")]

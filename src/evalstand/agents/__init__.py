"""Agents for `experiment(agent=...)`.

Any function of a message and a Conversation that returns text or a Turn is an agent. Three are built in: `chat`
(tool_loop.py), and `http` and `command` (external.py). `user` (simulated_user.py) is the other side: a task that
talks to an agent.
"""

from evalstand.agents.external import command, http
from evalstand.agents.simulated_user import user
from evalstand.agents.tool_loop import chat
from evalstand.authoring.conversation import Conversation, Turn
from evalstand.authoring.tool_calls import ToolCall

__all__ = ["Conversation", "ToolCall", "Turn", "chat", "command", "http", "user"]

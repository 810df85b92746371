"""Which model a judge or a simulated user asks, when it is given none. It never follows the Experiment's."""

from typing import Any, NamedTuple

from evalstand.authoring.scope import current_policy
from evalstand.base import options
from evalstand.base.project import Project

DEFAULT_MODEL = "gpt-6-luna"
# Our prompts have it reason in the open, if at all. Its own reasoning would cost more, and rule out `temperature`.
_DEFAULT_PARAMS = {"reasoning_effort": "none"}


class JudgeModel(NamedTuple):
    """A model, with the params of its calls."""

    name: str
    params: dict[str, Any]
    is_chosen: bool  # by the user, in an argument or the setting


def judge_model(given: str | None, params: dict[str, Any], label: str) -> JudgeModel:
    """Return the given model, or else that of the setting `judge_model`, or else ours. `label` is for an error.

    Call this while the eval file loads, so that pyproject.toml is among its sources and a new judge is a change.
    """
    if given is not None:
        return JudgeModel(options.text(given, label), params, is_chosen=True)
    policy = current_policy()
    configured = (policy.project if policy else Project.find()).settings().get("judge_model")
    name = configured or DEFAULT_MODEL
    if name == DEFAULT_MODEL:
        params = _DEFAULT_PARAMS | params
    return JudgeModel(name, params, is_chosen=configured is not None)
